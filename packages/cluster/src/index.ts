export { serveClusterStore, type ServeClusterStoreOptions } from './primary.js'
export { clusterStore, type ClusterStoreOptions } from './worker.js'
