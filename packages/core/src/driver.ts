// What a shared store is built from.
export { Bucket } from './algorithms/bucket.js'
export { getExpiryTime } from './algorithms/bucket-usage.js'
export { DURABLE_GAIN, type BucketConfig } from './algorithms/bucket-config.js'
export type { BucketName } from './algorithms/bucket-request.js'
export { emitWarning } from './limiter/reporter.js'
export { invalidOption } from './options/errors.js'
export { checkOptionNames } from './options/option-checks.js'
export { checkRuntime } from './platform/runtime.js'
export { type BoardCall, type BoardReply, selectFields, shouldWrite, VERSION_FIELD } from './stores/board.js'
export type { Operation } from './stores/shared/operation.js'
export { ArraySet } from './stores/shared/array-set.js'
export { SweepPacer } from './stores/shared/sweep-pacer.js'
export { createTimeoutError, TimeoutTimer } from './stores/shared/timeout-timer.js'
export { STATE_FORMAT, STATE_PATTERN, formatState, createStateParser } from './stores/shared/state-text.js'
export { type Program, programOf, runProgram } from './stores/shared/program.js'
export {
  type Batch,
  type BatchResult,
  type Driver,
  ONCE_MEMORY,
  type Receipt,
  RECEIPT_LIFETIME,
} from './stores/shared/driver.js'
export {
  SHARED_STORE_OPTIONS,
  sharedStore,
  type SharedStoreOptions,
  timeoutOf,
} from './stores/shared/shared-store.js'
