// ioredis and iovalkey. Their own script commands apply their key prefix and find the cluster node.
import { errorMonitor, type EventEmitter } from 'node:events'
import type { Socket } from 'node:net'
import type { Client, ScriptCall } from './client.js'
import { Connection, memoizePerClient } from './connection.js'
import { getHalfOpenGuard, type SocketClient } from './half-open-connection.js'

type RunScript = (script: string, keyCount: number, keys: string[], args: unknown[]) => Promise<unknown>

export interface IoRedis extends EventEmitter {
  readonly isCluster: boolean
  readonly status: string
  /** Reconnection attempts since the client was last ready. */
  readonly retryAttempts: number
  readonly options: { keyPrefix?: string; enableAutoPipelining?: boolean; retryStrategy?: unknown }
  readonly evalshaBuffer: RunScript
  readonly evalBuffer: RunScript
  connect(): Promise<void>
}

interface IoCluster extends IoRedis {
  /** For each slot, the addresses of its primary and replicas. */
  readonly slots: (string[] | undefined)[]
  nodes(): (SocketClient & { options: { host: string; port: number } })[]
  pipeline(commands: unknown[][]): { exec(): Promise<[[Error | null, unknown]]> }
}

const timeoutAdvice = 'If the app runs blocking commands such as BLPOP, give the store a client of its own.'

export const fromIoRedis: (redis: IoRedis) => Client = memoizePerClient((redis: IoRedis): Client =>
  redis.isCluster ? fromCluster(redis as IoCluster) : fromSingle(redis as IoRedis & SocketClient),
)

function fromSingle(redis: IoRedis & SocketClient): Client {
  const connection = trackConnection(redis)
  // Without `retryStrategy`, the client would not reconnect after the guard closes its socket.
  const guard = typeof redis.options.retryStrategy === 'function' ? getHalfOpenGuard(redis) : undefined
  const keyPrefix = redis.options.keyPrefix ?? ''
  return {
    isCluster: false,
    keyPrefix,
    timeoutAdvice,
    isConnecting: () => connection.isConnecting,
    send(_slot, call) {
      connectIfLazy(redis)
      const reply = connection.call(() => runScript(redis, call))
      guard?.(keyPrefix + call.keys[0]!)
      return reply
    },
  }
}

/** A cluster opens a node's connection when a command needs it, and removes the node from its pool when it closes. */
function fromCluster(cluster: IoCluster): Client {
  const connection = trackConnection(cluster)
  const run = cluster.options.enableAutoPipelining ? runOutsideAutoPipelines : runScript
  const getPrimaryAddress = (slot: number): string | undefined => cluster.slots[slot]?.[0]
  const findNode = (address: string | undefined): SocketClient | undefined =>
    cluster.nodes().find(({ options }) => `${options.host}:${options.port}` === address)

  /** The in-flight calls for each hash slot in use. */
  const bySlot = new Map<number, Connection>()
  cluster.on('node error', (error: Error, address: string) => {
    if (findNode(address)?.status === 'ready') return
    for (const [slot, calls] of bySlot) if (getPrimaryAddress(slot) === address) calls.rejectAll(error)
  })

  const keyPrefix = cluster.options.keyPrefix ?? ''
  return {
    isCluster: true,
    keyPrefix,
    timeoutAdvice,
    isConnecting(slot) {
      if (cluster.status !== 'ready') return connection.isConnecting
      // A command for a node that is not in the pool may go to any node, which redirects it.
      const node = findNode(getPrimaryAddress(slot))
      return (node ? [node] : cluster.nodes()).some(({ status }) => status.startsWith('connect'))
    },
    send(slot, call) {
      connectIfLazy(cluster)
      if (!bySlot.has(slot)) bySlot.set(slot, new Connection({ isOpening: () => false }))
      const node = findNode(getPrimaryAddress(slot))
      if (node?.status === 'ready') corkUntilNextTick(node.stream)
      const reply = connection.call(() => bySlot.get(slot)!.call(() => run(cluster, call)))
      if (node) getHalfOpenGuard(node)(keyPrefix + call.keys[0]!)
      return reply
    },
  }
}

/** Several lanes share a cluster node. Corking sends the batches that they flush in one tick with one system call. */
function corkUntilNextTick(socket: Socket): void {
  if (socket.writableCorked > 0) return
  socket.cork()
  process.nextTick(() => socket.uncork())
}

function trackConnection(redis: IoRedis): Connection {
  const connection = new Connection({ isOpening: () => redis.status !== 'ready' && redis.status !== 'end' })
  // These clients emit an error only if the app listens for it.
  let cause: Error | undefined
  let sentinelRounds = 0
  const reportLoss = (): void =>
    connection.handleLoss(cause ?? new Error('The Redis client cannot connect to the server.'))
  if (redis.retryAttempts > 1) reportLoss()
  redis.on('ready', () => {
    cause = undefined
    sentinelRounds = 0
    connection.handleOpen()
  })
  redis.on(errorMonitor, (error: Error) => {
    cause = error
    // No 'close' event occurs while all Sentinels are unreachable. Some versions emit one such error at every reconnection.
    if (redis.status === 'connecting' && ++sentinelRounds > 1) reportLoss()
  })
  redis.on('close', reportLoss)
  redis.on('end', () => connection.handleEnd())
  return connection
}

/** Connects a client that has `lazyConnect`, as its first command would. The client emits any failure as an event. */
function connectIfLazy(redis: IoRedis): void {
  if (redis.status === 'wait') redis.connect().catch(() => {})
}

function runScript(redis: IoRedis, { script, sendsSource, keys, args }: ScriptCall): Promise<unknown> {
  return sendsSource
    ? redis.evalBuffer(script.text, keys.length, keys, args)
    : redis.evalshaBuffer(script.sha, keys.length, keys, args)
}

/** iovalkey picks a script's automatic pipeline by its hash instead of its keys, and then fails for mixing nodes. */
async function runOutsideAutoPipelines(cluster: IoCluster, call: ScriptCall): Promise<unknown> {
  const script = call.sendsSource ? ['evalBuffer', call.script.text] : ['evalshaBuffer', call.script.sha]
  const command = [...script, call.keys.length, ...call.keys, ...call.args]
  const [[error, reply]] = await cluster.pipeline([command]).exec()
  if (error) throw error
  return reply
}
