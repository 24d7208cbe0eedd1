export default { cacheComponents: true, partialPrefetching: true, experimental: { authInterrupts: true } }
