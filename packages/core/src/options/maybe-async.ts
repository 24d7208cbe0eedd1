// Option functions and stores may be synchronous or asynchronous. If all are synchronous, so is the limiter.

export type MaybePromise<Value> = Value | Promise<Value>

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof value === 'object' && typeof (value as { then?: unknown } | null)?.then === 'function'
}

/**
 * Continues with a value synchronously, or after it resolves. The hot path inlines this with `instanceof Promise` to
 * avoid a closure.
 */
export function andThen<Value, Result>(
  value: Value | PromiseLike<Value>,
  next: (value: Value) => MaybePromise<Result>,
): MaybePromise<Result> {
  return isThenable(value) ? Promise.resolve(value).then(next) : next(value)
}

/** Runs `each` on one item after another. */
export function mapInOrder<Item, Result>(
  items: readonly Item[],
  each: (item: Item) => MaybePromise<Result>,
  results: Result[] = [],
): MaybePromise<Result[]> {
  while (results.length < items.length) {
    const result = each(items[results.length]!)
    if (result instanceof Promise) return result.then((ready) => mapInOrder(items, each, [...results, ready]))
    results.push(result)
  }
  return results
}
