// What a framework adapter is built from.
export type {
  Adapter,
  RefusalResponse,
  Framework,
  AdapterAction,
  RequestDetails,
  Transport,
} from './http/adapter.js'
export type { BodyCopy, HeaderMap, HeaderValue, Recording } from './http/cache/recording.js'
export {
  type Decorator,
  type HandlerStyle,
  createRateLimitDecorator,
  SkipRateLimit,
} from './http/decorators/decorators.js'
export { copyMetadata } from './http/decorators/metadata.js'
export { createFetchAdapter } from './http/fetch/adapter.js'
export { PendingResponse } from './http/fetch/pending-response.js'
export { HttpLimiter } from './http/http-limiter.js'
export { type HttpControls, createHttpControls } from './http/controls.js'
export { RouteLimiterRegistry, type RouteOption } from './http/route-limiter-registry.js'
export { createNodeAdapter, type NodeFramework } from './http/node/adapter.js'
export { createPermissiveTrustProbe } from './http/node/permissive-trust-proxy.js'
export { sendRefusalOnReply, replayOnReply, type ReplyLike } from './http/node/fastify-reply.js'
export { type Next, runMiddleware, sendRefusal, sendFailure, sendReplay } from './http/node/middleware.js'
export { getHandlerRun, startHandlerRun, trackHandler } from './http/node/handler-run.js'
export type { WatcherFactory } from './http/fetch/work-end.js'
export { onUpgradeClose } from './http/node/work-end.js'
export { checkUpgrade, isUpgrade, manageUpgradeSocket } from './http/node/upgrade.js'
export { checkHttpOptions, type HttpLimiterOptions, inheritOptions, withoutAddress } from './http/options.js'
export { getCountedMethod, formatRouteName } from './http/request-keys.js'
export { runHandler } from './http/run-handler.js'
export type { OnLimitStep, StepOptions } from './http/steps/step.js'
export { cache, type CacheOptions } from './http/steps/cache.js'
export { pass, respond } from './http/steps/degrade.js'
export { queue, type QueueOptions } from './http/steps/queue.js'
export {
  rejectResponseWatchers,
  rejectRouteKey,
  rejectStep,
  requireForwardedAddress,
} from './http/unsupported-options.js'
export { clearDecisions, isLimitHeader, isKeptOnError } from './http/decision-record.js'
export { andThen, type MaybePromise } from './options/maybe-async.js'
export { checkFunction, checkOptionNames, readBoolean, readChoice } from './options/option-checks.js'
