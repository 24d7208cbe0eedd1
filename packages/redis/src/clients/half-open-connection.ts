// Closes a half-open connection of ioredis or iovalkey, such as one whose NAT mapping has expired.
import type { Socket } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { memoizePerClient } from './connection.js'

/** A client of one server, or one node of a cluster. */
export interface SocketClient {
  readonly status: string
  readonly stream: Socket
  /** The commands that await a reply, including the application's. */
  readonly commandQueue: { peekFront(): { command: { name: string } } | undefined }
  duplicate(options: object): ProbeConnection
}

interface ProbeConnection {
  on(event: 'error', listener: () => void): this
  eval(script: string, keyCount: number, key: string): Promise<unknown>
  disconnect(): void
}

const UNRESPONSIVE_AFTER_MS = 2000
const PROBE_TIMEOUT_MS = 3000
/** Extra time for a reply on the existing connection, in case a server stall ended during the probe. */
const GRACE_MS = 1000
/** Commands that may block indefinitely. The name of a module's command contains a dot. */
const MAY_BLOCK = /^(b[lrz]|xread|wait)|\./i
const ONE_ATTEMPT = {
  keyPrefix: '',
  lazyConnect: true,
  enableOfflineQueue: true,
  retryStrategy: null,
  sentinelRetryStrategy: null,
}

const sleepUnref = (ms: number): Promise<void> => sleep(ms, undefined, { ref: false })

/** Call after sending. Starts a check, unless one is running. `key` is a key of the sent command, with the client's `keyPrefix`. */
type HalfOpenGuard = (key: string) => void

export const getHalfOpenGuard: (redis: SocketClient) => HalfOpenGuard = memoizePerClient(
  (redis: SocketClient): HalfOpenGuard => {
    let isChecking = false
    const endCheck = (): void => void (isChecking = false)
    return (key) => {
      if (isChecking || redis.status !== 'ready') return
      isChecking = true
      dropIfHalfOpen(redis, key).then(endCheck, endCheck)
    }
  },
)

/** Closes the socket only if the server replies on a new connection, which rules out a stalled server. */
async function dropIfHalfOpen(redis: SocketClient, key: string): Promise<void> {
  const { stream } = redis
  const { bytesRead } = stream
  const oldest = redis.commandQueue.peekFront()
  if (oldest === undefined || MAY_BLOCK.test(oldest.command.name)) return
  const isUnresponsive = (): boolean =>
    redis.status === 'ready' && redis.stream === stream && stream.bytesRead === bytesRead

  await sleepUnref(UNRESPONSIVE_AFTER_MS)
  if (!isUnresponsive() || !(await respondsOnNewConnection(redis, key))) return
  await sleepUnref(GRACE_MS)
  if (isUnresponsive()) stream.destroy()
}

/**
 * Probes with a script, because a server that has paused its writes still answers PING.
 * The script declares `key`, because some hosted servers reject a script without keys.
 */
async function respondsOnNewConnection(redis: SocketClient, key: string): Promise<boolean> {
  const probe = redis.duplicate(ONE_ATTEMPT).on('error', () => {})
  try {
    const answer = probe.eval('return 1', 1, key).catch(() => undefined)
    return (await Promise.race([answer, sleepUnref(PROBE_TIMEOUT_MS)])) !== undefined
  } finally {
    probe.disconnect()
  }
}
