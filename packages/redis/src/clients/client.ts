import { createHash } from 'node:crypto'

export interface Script {
  readonly text: string
  readonly sha: string
}

export function createScript(text: string): Script {
  return { text, sha: createHash('sha1').update(text).digest('hex') }
}

export interface ScriptCall {
  readonly script: Script
  readonly keys: string[]
  readonly args: (Buffer | string)[]
  /** Sends the script's text instead of its hash. */
  readonly sendsSource: boolean
}

/** The user's client, whatever its library. On a cluster, `slot` picks the node. */
export interface Client {
  readonly isCluster: boolean
  /** The prefix that the client adds to each key. */
  readonly keyPrefix: string
  /** A sentence that is appended to timeout errors. */
  readonly timeoutAdvice: string
  isConnecting(slot: number): boolean
  /** Resolves with the reply's bytes. Waits for a connection that is opening, and rejects if it fails to open. */
  send(slot: number, call: ScriptCall): Promise<unknown>
}
