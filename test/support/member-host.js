// The limiters of one fleet member, behind calls whose arguments and results can be serialized as JSON.

/** Returns `(options, method, argumentLists) => results`. There is one limiter for each `options.name`. */
export function createMemberHost(library, createStore) {
  const methodsByName = new Map()
  let store

  return (options, method, argumentLists) => {
    store ??= createStore()
    const methods = methodsByName.getOrInsertComputed(options.name, () =>
      createMethods(library, library.createLimiter({ ...options, store })),
    )
    return Promise.all(argumentLists.map((args) => methods[method](...args)))
  }
}

function createMethods(library, limiter) {
  const storeErrors = []
  /** Referenced until the member ends, so that garbage collection releases no slot. */
  const decisions = []
  let admin
  limiter.on('storeError', ({ code, message, lostWrites, restoredKeys }) => {
    storeErrors.push({ code, message, lostWrites, restoredKeys })
  })

  async function acquire(key, cost) {
    const decision = await limiter.take(key, cost)
    return { allowed: decision.allowed, index: decisions.push(decision) - 1 }
  }

  return {
    ...limiter,
    outages: () => storeErrors.length,
    getStoreErrors: () => storeErrors,
    acquire,
    callDecision: (index, method, ...args) => decisions[index][method](...args),
    callAdmin: (method, ...args) => (admin ??= library.createAdmin(limiter))[method](...args),
    async countAdmitted(keys, cost) {
      const results = await Promise.all(keys.map((key) => acquire(key, cost)))
      return results.filter(({ allowed }) => allowed).length
    },
    async close() {
      await admin?.close()
      await limiter.close()
    },
  }
}
