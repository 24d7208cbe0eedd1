import type { BatchResult } from '@spillway/core/driver'
import type { Connection } from './connections.js'
import type { Job } from './job-queue.js'
import type { Call } from './wire.js'

/**
 * The server writes its reply before it commits. This many rows fit in the socket buffers even if the client is not
 * reading.
 */
const MAX_ROWS = 2048

/** Batches that wait for a connection together. They share a statement, and run in order. */
export class BatchGroup implements Job {
  private readonly calls: Call[] = []
  private readonly members: PromiseWithResolvers<BatchResult>[] = []
  private readonly ids = new Set<string>()
  private rows = 0
  private hasProbe = false
  private isClosed = false

  constructor(private readonly send: (connection: Connection, calls: Call[]) => Promise<BatchResult[]>) {}

  accepts(call: Call): boolean {
    return !this.isClosed && this.rows + call.ids.length <= MAX_ROWS
  }

  add(call: Call): Promise<BatchResult> {
    this.calls.push(call)
    this.rows += call.ids.length
    this.hasProbe ||= call.ids.length === 0
    for (const id of call.ids) this.ids.add(id)
    const member = Promise.withResolvers<BatchResult>()
    this.members.push(member)
    return member.promise
  }

  /** A probe ends an outage, and core has to know by then which of the earlier batches ran. */
  mustFollow(earlier: Job): boolean {
    if (!(earlier instanceof BatchGroup)) return false
    if (this.hasProbe) return true
    for (const id of this.ids) if (earlier.ids.has(id)) return true
    return false
  }

  async run(connection: Connection): Promise<void> {
    this.isClosed = true
    const results = await this.send(connection, this.calls)
    this.members.forEach((member, index) => member.resolve(results[index]!))
  }

  fail(error: unknown): void {
    this.isClosed = true
    for (const member of this.members) member.reject(error)
  }
}
