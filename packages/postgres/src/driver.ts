import type { Batch, BatchResult, BoardCall, BoardReply, Driver } from '@spillway/core/driver'
import { runBoardCall } from './board.js'
import type { Connection } from './connections.js'
import { BatchGroup } from './group.js'
import { JobQueue } from './job-queue.js'
import type { PostgresPool } from './pool.js'
import { type Installation, installSchema } from './install.js'
import { READ_COMMITTED } from './sql.js'
import { isAnythingMissing, SERIALIZATION_FAILURE, getSqlState } from './sql-state.js'
import { Sweeper } from './sweeper.js'
import type { TableName } from './table.js'
import { type Call, createCall, decodeReply, encodeCalls } from './wire.js'

/** Longer than core's timeout, which resolves the decisions: a late reply still tells core that the batch ran. */
const MIN_QUERY_TIMEOUT_MS = 3000
const MAX_ATTEMPTS = 3

export class PostgresDriver implements Driver {
  readonly name = 'PostgreSQL'
  readonly supportsReceipts = true
  private readonly queryTimeoutMs: number
  private readonly queue: JobQueue
  private readonly sweeper: Sweeper
  private installation: Installation | undefined = undefined
  private installing: Promise<Installation> | undefined = undefined
  /** Asking for READ COMMITTED costs a statement, so it starts only once a stricter default has lost a race. */
  private setsIsolation = false
  /** The group that later batches join. */
  private open: BatchGroup | undefined = undefined

  constructor(
    pool: PostgresPool,
    private readonly table: TableName,
    timeoutMs: number,
  ) {
    this.queryTimeoutMs = Math.max(MIN_QUERY_TIMEOUT_MS, Math.ceil(2 * timeoutMs))
    this.queue = new JobQueue(pool, this.queryTimeoutMs)
    this.sweeper = new Sweeper(this.queue, this.queryTimeoutMs)
  }

  laneOf(): number {
    return 0
  }

  isConnecting(): boolean {
    return this.installing !== undefined || this.queue.isConnecting
  }

  run(batch: Batch, notAfter: number): Promise<BatchResult> {
    const call = createCall(batch, notAfter)
    if (this.open?.accepts(call)) return this.open.add(call)
    const group = new BatchGroup(this.send)
    const result = group.add(call)
    // If the queue is idle, the batch is sent alone, so that the server runs it while the next group is filled.
    this.open = this.queue.isIdle ? undefined : group
    this.queue.add(group)
    return result
  }

  board(call: BoardCall): Promise<BoardReply> {
    const { promise, resolve, reject } = Promise.withResolvers<BoardReply>()
    const run = async (connection: Connection): Promise<void> => {
      const { table } = this.installation ?? (await this.install(connection))
      resolve(await runBoardCall(connection, table, call, this.queryTimeoutMs))
    }
    const fail = (error: unknown): void => {
      if (isAnythingMissing(error)) this.installation = undefined
      reject(error)
    }
    this.queue.add({ mustFollow: () => false, run, fail })
    return promise
  }

  /** A rejected statement has changed nothing, so it is retried after fixing the isolation level or the schema. */
  private readonly send = async (connection: Connection, calls: Call[]): Promise<BatchResult[]> => {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.decide(this.setsIsolation ? withReadCommitted(connection) : connection, calls)
      } catch (error) {
        if (attempt === MAX_ATTEMPTS) throw error
        if (getSqlState(error) === SERIALIZATION_FAILURE) this.setsIsolation = true
        else if (isAnythingMissing(error)) this.installation = undefined
        else throw error
      }
    }
  }

  private async decide(connection: Connection, calls: Call[]): Promise<BatchResult[]> {
    const { table, routine } = this.installation ?? (await this.install(connection))
    const results = decodeReply(await routine(connection, encodeCalls(calls, this.queryTimeoutMs)))
    this.sweeper.sweepIfDue(table, countNewRows(calls, results))
    return results
  }

  private install(connection: Connection): Promise<Installation> {
    return (this.installing ??= installSchema(connection, this.table, this.queryTimeoutMs)
      .then((installation) => (this.installation = installation))
      .finally(() => (this.installing = undefined)))
  }
}

function withReadCommitted(connection: Connection): Connection {
  return { client: connection.client, query: (sql) => connection.query(READ_COMMITTED + sql) }
}

function countNewRows(calls: readonly Call[], results: readonly BatchResult[]): number {
  let count = calls.filter(({ receiptId, receipt }) => receiptId !== undefined && !receipt?.previous).length
  for (const { buckets = [] } of results) for (const bucket of buckets) if (!bucket?.rule) count++
  return count
}
