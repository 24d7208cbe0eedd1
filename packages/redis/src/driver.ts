import { setTimeout as sleep } from 'node:timers/promises'
import type { Batch, BatchResult, BoardCall, BoardReply, Driver, Operation } from '@spillway/core/driver'
import { BOARD_SCRIPT, decodeBoardReply, encodeBoardCall } from './board.js'
import { type Client, type ScriptCall, createScript } from './clients/client.js'
import { explainDeniedCommand } from './denied-command.js'
import { FIRST_TAG, KeyNames } from './key-names.js'
import { SCRIPT } from './script.js'
import { getHashSlot } from './slot.js'
import { decodeReply, encodeBatch } from './wire.js'

const script = createScript(SCRIPT)

const MIGRATION_PAUSE_MS = 20
const MAX_RETRIES = 10
const NEEDS_CLUSTER_CLIENT =
  'The server replied MOVED, so it is a Redis Cluster node. Pass a cluster client as `client`.'

/**
 * A cluster client has a lane for each hash tag. Any other client has one lane, whose keys get the first hash tag if
 * the server enforces hash slots, as it does in cluster mode.
 */
export class RedisDriver implements Driver {
  readonly name = 'Redis'
  readonly timeoutAdvice: string
  readonly supportsReceipts = true
  readonly isVolatile = true
  private readonly untagged: KeyNames
  private readonly tagged: KeyNames
  private readonly slots: number[]
  /** Whether the server enforces hash slots. Undefined before the first reply, and after a failure, which may be a failover. */
  private hasSlots: boolean | undefined = undefined

  constructor(
    private readonly client: Client,
    prefix: string,
  ) {
    this.timeoutAdvice = client.timeoutAdvice
    this.untagged = new KeyNames(prefix, false)
    this.tagged = new KeyNames(prefix, true)
    this.slots = this.tagged.lanePrefixes.map((start) => getHashSlot(client.keyPrefix + start))
  }

  laneOf(operation: Operation): number {
    return this.client.isCluster ? this.tagged.laneOf(operation) : 0
  }

  isConnecting(lane: number): boolean {
    return this.client.isConnecting(this.slots[lane]!)
  }

  async run(batch: Batch, notAfter: number): Promise<BatchResult> {
    const program = encodeBatch(batch, notAfter)
    for (let retries = 0, sendsSource = false; ; retries++) {
      const { hasSlots } = this
      try {
        const call = this.createCall(batch, program, sendsSource)
        const reply = await this.client.send(this.slots[batch.lane]!, call)
        if (hasSlots === undefined) this.hasSlots ??= false
        return decodeReply(reply, batch)
      } catch (error) {
        // These error codes mean that the script did not run, so a retry cannot charge twice.
        const code = retries < MAX_RETRIES && getErrorCode(error)
        if (code === 'NOSCRIPT') sendsSource = true
        else if (code === 'TRYAGAIN') await sleep(MIGRATION_PAUSE_MS)
        else if (code === 'CROSSSLOT' && !hasSlots) this.hasSlots = true
        else {
          this.hasSlots = undefined
          throw code === 'MOVED'
            ? new Error(NEEDS_CLUSTER_CLIENT, { cause: error })
            : explainDeniedCommand(error, script)
        }
      }
    }
  }

  async board(call: BoardCall): Promise<BoardReply> {
    const key = this.untagged.board(call.name)
    const send = (sendsSource: boolean): Promise<unknown> =>
      this.client.send(getHashSlot(this.client.keyPrefix + key), {
        script: BOARD_SCRIPT,
        keys: [key],
        args: encodeBoardCall(call),
        sendsSource,
      })
    const reply = await send(false)
      .catch((error: unknown) => {
        if (getErrorCode(error) !== 'NOSCRIPT') throw error
        return send(true)
      })
      .catch((error: unknown) => {
        throw explainDeniedCommand(error, BOARD_SCRIPT)
      })
    return decodeBoardReply(reply)
  }

  private createCall(batch: Batch, program: Buffer, sendsSource: boolean): ScriptCall {
    if (this.client.isCluster) return { script, keys: this.tagged.of(batch), args: [program], sendsSource }
    if (this.hasSlots) return { script, keys: this.tagged.of(batch), args: [program, FIRST_TAG], sendsSource }
    const keys = this.untagged.of(batch)
    // A server that enforces hash slots rejects these extra keys with CROSSSLOT, before any untagged key is written.
    if (this.hasSlots === undefined) keys.push(...this.untagged.getCrossSlotKeys())
    return { script, keys, args: [program], sendsSource }
  }
}

function getErrorCode(error: unknown): string | undefined {
  return /^(?:ERR )?([A-Z]+)/.exec(String((error as Error | undefined)?.message))?.[1]
}
