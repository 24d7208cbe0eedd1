import { invalidOption } from '@spillway/core/driver'

/** What the store uses of a `pg.PoolClient`. */
export interface PostgresClient {
  query(text: string): Promise<unknown>
  release(destroy?: boolean): void
  on(event: 'error', listener: (error: Error) => void): unknown
  removeListener(event: 'error', listener: (error: Error) => void): unknown
}

/** What the store uses of a `pg.Pool`. */
export interface PostgresPool {
  readonly totalCount: number
  readonly waitingCount?: number
  connect(): Promise<PostgresClient>
}

export function readPool(pool: unknown): PostgresPool {
  const { connect, totalCount } = (pool ?? {}) as Partial<PostgresPool>
  if (typeof connect === 'function' && typeof totalCount === 'number') return pool as PostgresPool
  // Only its type is shown, as a URL or a client holds a password.
  throw invalidOption('pool', typeof pool, 'Expected a pg.Pool, not a client or a URL.')
}
