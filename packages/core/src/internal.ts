// For Spillway's own packages. It may change in any release.
export { Bucket } from './algorithms/bucket.js'
export { refillBucket } from './algorithms/refill.js'
export {
  createBucketConfig,
  type BucketConfig,
  UTC_ALIGNED_INTERVAL,
  toUnits,
} from './algorithms/bucket-config.js'
export { createBareCostSpec } from './algorithms/bucket-request.js'
export { readTrustProxy, type TrustProxy, walkChain } from './http/client-address.js'
export { getChainFormat, FORWARDED_FOR, parseHops } from './http/forwarding-headers.js'
export { HTTP_OPTIONS } from './http/options.js'
export { AddressTable, formatRange } from './keys/address-table.js'
export { toPlainKey, withoutFallbackMark } from './keys/key-text.js'
export { isInRange, isInternal, type Range, readRange, readRanges } from './keys/address-ranges.js'
export { readBytes } from './options/bytes.js'
export { conflictingOption, invalidOption, toError } from './options/errors.js'
export {
  checkFunction,
  checkOptionNames,
  orDefault,
  readBoolean,
  readChoice,
  readCost,
  readInteger,
  readTokens,
} from './options/option-checks.js'
export { getDefaultCapacity } from './options/rate.js'
export { parseAddress } from './keys/address.js'
export { holdsSlots } from './limiter/decision.js'
export { LIMITER_OPTIONS } from './limiter/options.js'
export { emitWarning } from './limiter/reporter.js'
export { checkWaitOptions, getEagerWait } from './features/queue/wait.js'
export { readMaxWait } from './features/queue/bounds.js'
export { createMicrosecondClock } from './platform/clock.js'
export { type BucketTable, bucketTable } from './stores/memory/memory-store.js'
export { andThen, type MaybePromise } from './options/maybe-async.js'
export { copyString } from './options/memoize.js'
export { ENGINE } from './setup/create-engine.js'
export type { Engine } from './limiter/engine.js'
export { type KnownKey, peekKey, resetKey, type ResetOptions } from './limiter/key-controls.js'
export type { Limit, Override } from './limiter/limit.js'
export type { KeyRules, LimitRules, Rules } from './limiter/rules/rules.js'
export { runWithoutAsyncContext } from './platform/async-context.js'
export { type BoardCall, type BoardReply, VERSION_FIELD } from './stores/board.js'
export { getEpochClock } from './stores/store.js'
