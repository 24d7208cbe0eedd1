import { TimeoutTracker } from './timeout-tracker.js'
import type { PostgresClient, PostgresPool } from './pool.js'

export type Row = Record<string, string | null>

export interface Connection {
  /** The pool's client object, which identifies the connection across checkouts. */
  readonly client: object
  /** Runs `sql` in one round trip, and returns the rows of each statement. */
  query(sql: string): Promise<Row[][]>
}

interface Request {
  /** The pool has not queued it: it is opening a connection, or we are checking one. */
  isConnecting: boolean
}

const MAX_CONNECTIONS = 2
/** After a query times out, idle connections may be half-open too. For this long, each gets a health check before use. */
const HEALTH_CHECK_PERIOD_MS = 60_000
const MIN_CHECK_MS = 100
const CHECK_ROUND_TRIPS = 3

/** Checks out at most two of a pool's connections, and destroys those that fail or time out. */
export class Connections {
  private readonly requests = new Set<Request>()
  private inUse = 0
  private roundTripMs = 0
  private healthCheckUntil = 0
  private healthyClients = new WeakSet<PostgresClient>()

  constructor(
    private readonly pool: PostgresPool,
    private readonly timeouts: TimeoutTracker,
  ) {}

  /**
   * A pending `pool.connect()` cannot be cancelled, so it counts toward the limit. A queued one gets the next free
   * connection.
   */
  get canCheckOut(): boolean {
    if (this.inUse + this.requests.size >= MAX_CONNECTIONS) return false
    return this.requests.size === 0 || this.isConnecting
  }

  get isConnecting(): boolean {
    for (const request of this.requests)
      if ((request.isConnecting ||= this.pool.waitingCount === 0)) return true
    return false
  }

  /** If `work` fails, its connection is destroyed: the next one may reach a server that can write. */
  async use(work: (connection: Connection) => Promise<void>): Promise<void> {
    const request = { isConnecting: false }
    this.requests.add(request)
    let checkout: CheckedOutClient
    try {
      checkout = await this.checkOut(request)
    } finally {
      this.requests.delete(request)
    }
    this.inUse++
    try {
      await work({ client: checkout.client, query: (sql) => this.query(checkout, sql) })
      checkout.release()
    } catch (error) {
      checkout.destroy()
      throw error
    } finally {
      this.inUse--
    }
  }

  private async checkOut(request: Request): Promise<CheckedOutClient> {
    for (;;) {
      const countBefore = this.pool.totalCount
      const connecting = this.pool.connect()
      const isNew = (request.isConnecting = this.pool.totalCount > countBefore)
      const checkout = new CheckedOutClient(await connecting)
      if (performance.now() >= this.healthCheckUntil) return checkout
      request.isConnecting = true
      if (isNew || this.healthyClients.has(checkout.client) || (await this.isResponsive(checkout))) {
        this.healthyClients.add(checkout.client)
        return checkout
      }
      checkout.destroy()
    }
  }

  private isResponsive(checkout: CheckedOutClient): Promise<boolean> {
    const limitMs = Math.max(MIN_CHECK_MS, CHECK_ROUND_TRIPS * this.roundTripMs)
    return checkout.query('SELECT 1', new TimeoutTracker(limitMs)).then(
      () => true,
      () => false,
    )
  }

  private async query(checkout: CheckedOutClient, sql: string): Promise<Row[][]> {
    const sentAt = performance.now()
    const rows = await checkout.query(sql, this.timeouts, () => this.requireHealthChecks())
    // Limits the estimate's growth, so that an event-loop stall is not mistaken for network latency.
    this.roundTripMs = Math.min(performance.now() - sentAt, 2 * this.roundTripMs + MIN_CHECK_MS)
    return rows
  }

  private requireHealthChecks(): void {
    this.healthCheckUntil = performance.now() + HEALTH_CHECK_PERIOD_MS
    this.healthyClients = new WeakSet()
  }
}

/** A pool has no `error` listener on a checked-out client, and an unhandled `error` event would end the process. */
class CheckedOutClient {
  private connectionError: Error | undefined = undefined
  private readonly onError = (error: Error): void => void (this.connectionError ??= error)

  constructor(readonly client: PostgresClient) {
    client.on('error', this.onError)
  }

  query(sql: string, timeouts: TimeoutTracker, onTimeout?: () => void): Promise<Row[][]> {
    return new Promise((resolve, reject) => {
      const stopWaiting = timeouts.startTimeout((error) => {
        onTimeout?.()
        reject(error)
      })
      this.client.query(sql).then(
        (results) => {
          stopWaiting()
          resolve(
            ((Array.isArray(results) ? results : [results]) as { rows: Row[] }[]).map(({ rows }) => rows),
          )
        },
        (error: unknown) => {
          stopWaiting()
          reject(
            'severity' in (error as Error) ? (error as Error) : (this.connectionError ?? (error as Error)),
          )
        },
      )
    })
  }

  release(): void {
    if (this.connectionError !== undefined) return this.destroy()
    this.client.release()
    this.client.removeListener('error', this.onError)
  }

  destroy(): void {
    this.client.release(true)
  }
}
