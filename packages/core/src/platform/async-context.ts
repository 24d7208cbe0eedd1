import { AsyncResource } from 'node:async_hooks'

const background = new AsyncResource('spillway')

/** A timer or a connection keeps the `AsyncLocalStorage` context of the request that started it. This starts it in none. */
export function runWithoutAsyncContext<Result>(start: () => Result): Result {
  return background.runInAsyncScope(start)
}
