const MAX_ENTRIES = 4096

/** Caches the results for up to 4,096 strings, then clears the cache. An `undefined` result is not cached. */
export function memoize<Result>(compute: (text: string) => Result): (text: string) => Result {
  const results = new Map<string, Result>()
  return (text) => {
    const known = results.get(text)
    if (known !== undefined) return known
    const own = copyString(text)
    const result = compute(own)
    if (results.size === MAX_ENTRIES) results.clear()
    if (result !== undefined) results.set(own, result)
    return result
  }
}

/**
 * A copy that is safe to keep. V8 holds a substring of 13 characters or more as a view of its parent,
 * so a short key cut from a large header would keep the whole header alive.
 */
export function copyString(text: string): string {
  return text.length < 13 ? text : [text.slice(0, 1), text.slice(1)].join('')
}
