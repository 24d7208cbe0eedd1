// The in-memory limiters, without HTTP. Each is set to allow every call and to forget no key during a run.
// `take` returns the library's own result, and `remaining` reads it: a negative number is a refusal.
const limit = 1e9
const windowMs = 3_600_000

export const limiters = {
  async spillway() {
    const { createLimiter } = await import('@spillway/core')
    // A slow refill, because a full bucket is forgotten and would leave fewer keys than the peers hold.
    const limiter = createLimiter({ rate: { tokens: 1, per: windowMs }, capacity: limit })
    return {
      take: (key) => limiter.take(key),
      remaining: (decision) => (decision.allowed ? decision.remaining : -1),
    }
  },

  async hitlimit() {
    const { memoryStore } = await import('@joint-ops/hitlimit')
    const store = memoryStore()
    return { take: (key) => store.hit(key, windowMs, limit), remaining: ({ count }) => limit - count }
  },

  async '@fastify/rate-limit'(keyCount) {
    const { default: LocalStore } = await import('@fastify/rate-limit/store/LocalStore.js')
    const store = new LocalStore(false, false, keyCount)
    let latest
    const keep = (_error, result) => (latest = result)
    return {
      take(key) {
        store.incr(key, keep, windowMs, limit) // calls back before it returns
        return latest
      },
      remaining: ({ current }) => limit - current,
    }
  },

  async 'express-rate-limit'() {
    const { MemoryStore } = await import('express-rate-limit')
    const store = new MemoryStore()
    store.init({ windowMs })
    return {
      asynchronous: true,
      take: (key) => store.increment(key),
      remaining: ({ totalHits }) => limit - totalHits,
    }
  },

  async 'rate-limiter-flexible'() {
    const { RateLimiterMemory } = await import('rate-limiter-flexible')
    const limiter = new RateLimiterMemory({ points: limit, duration: windowMs / 1000, keyPrefix: '' })
    return {
      asynchronous: true,
      take: (key) => limiter.consume(key),
      remaining: ({ remainingPoints }) => remainingPoints,
    }
  },
}

/** A distinct address for each index. join() gives flat text, as a socket does; `+` would give a rope. */
export const keyAt = (index) => [10, index >>> 16, (index >>> 8) & 255, index & 255].join('.')

export const distinctKeys = (count) => Array.from({ length: count }, (_, index) => keyAt(index))

/** As `distinctKeys`, but each read makes a new string, as each request does. */
export const freshKeys = (length) => ({ length, at: keyAt })

/** Sets up and runs the other limiters of a typical app, so that V8 cannot specialise the code to the one measured. */
export async function otherLimiters(libraryUrl = '@spillway/core') {
  const { createLimiter } = await import(libraryUrl)
  const others = [
    { rate: '5/15min', key: 'ip', ban: { after: 20, within: '1min', for: '1h' } },
    { rate: (key) => (key.endsWith('0') ? '1000/s' : '10/s'), key: (key) => `user:${key}`, cost: () => 2 },
    { rate: '50/min', algorithm: 'sliding-window' },
    {
      limits: [
        { name: 'client', rate: '100/min' },
        { name: 'service', rate: '100000/s', key: 'global' },
      ],
    },
  ].map((options) => createLimiter(options))
  for (let call = 0; call < 20_000; call++) for (const limiter of others) limiter.take(keyAt(call % 300))
  return others
}

export const scatteringPrime = 611_953

/**
 * Returns a function that makes `calls` more calls and checks that each was allowed. It visits every key once
 * before any twice, in a scattered order, so that the processor cannot fetch the next entry ahead of time.
 */
export function caller({ take, remaining, asynchronous }, keys, stride = scatteringPrime % keys.length) {
  let index = 0
  const nextKey = () => {
    index += stride
    if (index >= keys.length) index -= keys.length
    return keys.at(index)
  }
  const check = (result) => {
    if (!(remaining(result) >= 0)) throw new Error(`A call was not allowed: ${JSON.stringify(result)}`)
  }
  if (asynchronous) {
    return async (calls) => {
      for (let call = 0; call < calls; call++) check(await take(nextKey()))
    }
  }
  return (calls) => {
    for (let call = 0; call < calls; call++) check(take(nextKey()))
  }
}
