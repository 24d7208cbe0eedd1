// What the servers, the clients and the checks agree on.

export const HOST = '127.0.0.1'
export const FRAMEWORKS = ['express', 'koa', 'fastify', 'nest', 'hono', 'fetch', 'node']

/** `connectMs` is how long a decision may also wait for a pool to open a connection. */
export const STORES = {
  redis: { backend: 'redis', timeoutMs: 250 },
  postgres: { backend: 'postgres', timeoutMs: 600, connectMs: 3000 },
  sqlite: { backend: 'sqlite', timeoutMs: 600 },
  farRedis: { backend: 'redis', timeoutMs: 600, roundTripMs: 40 },
  farPostgres: { backend: 'postgres', timeoutMs: 600, connectMs: 3000, roundTripMs: 40 },
}

export const POLICIES = ['local', 'allow', 'deny']

/** Each server has all of these on every store, each under the path `/<store>-<limiter>`. */
export const LIMITERS = {
  ...Object.fromEntries(POLICIES.map((policy) => [policy, { kind: 'rate', policy }])),
  localQuota: { kind: 'quota', policy: 'local' },
  strictQuota: { kind: 'quota', policy: 'deny' },
  slots: { kind: 'slots', policy: 'local' },
  ruled: { kind: 'rules', policy: 'local' },
}
export const nameOf = (store, limiter) => `${store}-${limiter}`

export const CAPACITY = 20
export const PER_SECOND = 4
export const QUOTA = 24
export const SLOTS = 4
export const LOCAL_SHARE = 0.25
export const MAX_WAIT_MS = 1000

/** No client reaches the ruled limiter's limits. Even a process's share of a raised one is above the plain one. */
export const PLAIN = 100_000
export const RAISED = 800_000

/** Traffic drains after each round, so that counts can be compared exactly and the round's records dropped. */
export const ROUND_MS = 10_000
/** The client's pause before it reconnects and the store's pause between probes, 500 ms each, with room to spare. */
export const RECOVERY_MS = 2500
/** From docs/incidents.md: a rule reaches every process within this time. */
export const RULE_REACH_MS = 1000
/** From docs/concurrency.md: a slot that nobody could give back is free within this time. */
export const SLOT_EXPIRY_MS = 30_000

/** Milliseconds on a clock that the machine's processes share. */
export const now = () => Number(process.hrtime.bigint()) / 1e6
