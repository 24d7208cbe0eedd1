import type { Columns, LineCounts, Log, RequestSink } from './log.js'
import { NameTable } from './names.js'
import type { Proxies } from './proxies.js'
import { allocateColumns, sortByTime } from './sort.js'

const FIRST_SIZE = 4096

/** Collects requests in twelve bytes each, or sixteen with their targets. */
export class LogBuilder implements RequestSink {
  readonly lines: LineCounts = { unreadable: 0, firstUnreadable: undefined, otherMessages: 0 }
  length = 0
  private columns: Columns
  private readonly targetNames = new NameTable()

  constructor(
    private readonly clientNames: NameTable,
    private readonly proxies: Proxies,
    readonly keepsTargets: boolean,
  ) {
    this.columns = allocateColumns(FIRST_SIZE, keepsTargets)
  }

  get wantsHeader(): boolean {
    return this.proxies.needsHeader
  }

  add(time: number, client: string, target: string, chain?: string): void {
    if (this.length === this.columns.times.length) this.grow()
    const index = this.length++
    this.columns.times[index] = time
    this.columns.clients[index] = this.clientNames.getId(
      this.wantsHeader || client.includes(',') ? this.proxies.getClient(client, chain) : client,
    )
    if (this.keepsTargets) this.columns.targets[index] = this.targetNames.getId(target)
  }

  finish(): Log {
    const { times, clients, targets } = this.columns
    const sorted = sortByTime({
      times: times.subarray(0, this.length),
      clients: clients.subarray(0, this.length),
      targets: targets.subarray(0, this.length),
    })
    return {
      ...sorted,
      clientNames: this.clientNames.list,
      targetNames: this.targetNames.list,
      lines: this.lines,
      proxyWarning: this.proxies.getWarning(this.clientNames.list),
    }
  }

  private grow(): void {
    const larger = allocateColumns(this.length * 2, this.keepsTargets)
    larger.times.set(this.columns.times)
    larger.clients.set(this.columns.clients)
    larger.targets.set(this.columns.targets)
    this.columns = larger
  }
}
