export { RefusedError } from './acquire.js'
export { type ConnectionLimit, limitConnections, type LimitConnectionsOptions } from './limit-connections.js'
export { pace, type PaceOptions } from './pace.js'
export { throttle, type ThrottleOptions } from './throttle.js'
export { type LimitedFetch, limitedFetch, type LimitedFetchOptions } from './fetch/limited-fetch.js'
export {
  type Color,
  threeColorMarker,
  type ThreeColorMarker,
  type ThreeColorMarkerOptions,
} from './three-color-marker.js'
export { throttleStream, type ThrottleStreamOptions } from './throttle-stream.js'
