// node-redis. Its own script commands apply its key prefix and find the cluster node.
import { errorMonitor, type EventEmitter } from 'node:events'
import type { Client, ScriptCall } from './client.js'
import { Connection, type ConnectionTraits, memoizePerClient } from './connection.js'

type RunScript = (script: string, options: { keys: string[]; arguments: unknown[] }) => Promise<unknown>

export interface NodeRedis extends EventEmitter {
  /** The underlying client. This object may be a proxy of it with other command options. */
  readonly _self: NodeRedis
  readonly _commandOptions?: object
  readonly _keyPrefix?: Buffer | string
  readonly commandOptions?: { typeMapping?: unknown }
  readonly isOpen: boolean
  /** Undefined on a pool, and on a cluster client of version 5. */
  readonly isReady?: boolean
  readonly evalSha: RunScript
  readonly eval: RunScript
  withCommandOptions(options: object): NodeRedis
}

interface NodeCluster extends NodeRedis {
  readonly masters: { client?: NodeRedis }[]
  readonly slots: ({ master: { client?: NodeRedis } } | undefined)[]
}

interface NodeSentinel extends NodeRedis {
  sendCommand(isReadonly: boolean, command: unknown[], options: object): Promise<unknown>
}

/** 36 is RESP's `$`. The script's reply is bytes, not text. */
const typeMapping = { 36: Buffer }

const timeoutAdvice =
  'To replace an unresponsive connection, node-redis requires socket.socketTimeout, with pingInterval and socket.reconnectStrategy.'

export function fromNodeRedis(redis: NodeRedis): Client {
  const run = getScriptRunner(redis)
  const common = { keyPrefix: String(redis._self._keyPrefix ?? ''), timeoutAdvice }
  if (!('masters' in redis)) {
    const connection = ('getSentinelNode' in redis ? watchSentinel : watchSocket)(redis._self)
    return {
      ...common,
      isCluster: false,
      isConnecting: () => connection.isConnecting,
      send: (_slot, call) => connection.call(() => run(call)),
    }
  }

  const cluster = redis._self as NodeCluster
  const discovery = watchCluster(cluster)
  const getNodeConnection = (slot: number): Connection | undefined => {
    const node = cluster.slots[slot]?.master.client
    return node && watchSocket(node._self)
  }
  return {
    ...common,
    isCluster: true,
    isConnecting: (slot) => discovery.isConnecting || getNodeConnection(slot)?.isConnecting === true,
    send: (slot, call) => discovery.call(() => getNodeConnection(slot)?.call(() => run(call)) ?? run(call)),
  }
}

/**
 * A client of `createMultiDbClient` or its pool, cluster and Sentinel variants. It hides its members' connections and
 * rejects commands while none is healthy, so calls go straight to it. It finds cluster nodes itself, so no slot is used.
 */
export function fromMultiDb(redis: NodeRedis): Client {
  const run = getScriptRunner(redis)
  return {
    isCluster: 'masters' in redis,
    keyPrefix: '',
    timeoutAdvice,
    isConnecting: () => false,
    send: (_slot, call) => run(call),
  }
}

/** Avoids `withTypeMapping`, which on a Sentinel client of version 5 changes the user's own replies. */
function getScriptRunner(redis: NodeRedis): (call: ScriptCall) => Promise<unknown> {
  const options = { ...redis.commandOptions, ...redis._commandOptions, typeMapping }
  const view = redis.withCommandOptions(options)
  // A Sentinel client of version 5 also ignores `withCommandOptions`. It has no key prefix.
  if ('getSentinelNode' in redis && view.commandOptions?.typeMapping !== typeMapping) {
    return ({ script, sendsSource, keys, args }) => {
      const command = [
        ...(sendsSource ? ['EVAL', script.text] : ['EVALSHA', script.sha]),
        `${keys.length}`,
        ...keys,
        ...args,
      ]
      return (view as NodeSentinel).sendCommand(false, command, options)
    }
  }
  return ({ script, sendsSource, keys, args }) =>
    sendsSource
      ? view.eval(script.text, { keys, arguments: args })
      : view.evalSha(script.sha, { keys, arguments: args })
}

const watchSocket = memoizePerClient((redis: NodeRedis) =>
  trackConnection(redis, 'ready', 'end', {
    isOpening: () => redis.isOpen && redis.isReady === false,
    hasIdleTimeout: redis.isReady !== undefined,
  }),
)

const watchSentinel = memoizePerClient((sentinel: NodeRedis) => {
  const isOpening = (): boolean => sentinel.isOpen && !sentinel.isReady
  const connection = trackConnection(sentinel, 'ready', 'end', {
    isOpening,
    queuesCommands: true,
    hasIdleTimeout: true,
  })
  sentinel.on('client-error', ({ type, error }: { type: string; error: Error }) => {
    if (type === 'MASTER' && isOpening()) connection.handleLoss(error)
  })
  return connection
})

const watchCluster = memoizePerClient((cluster: NodeCluster) => {
  // Tracks every node immediately, so that a node's failure is known before the first decision on that node.
  const watchNodes = (): void => cluster.masters.forEach(({ client }) => client && watchSocket(client._self))
  watchNodes()
  cluster.on('connect', watchNodes)
  return trackConnection(cluster, 'connect', 'disconnect', {
    isOpening: () => cluster.isOpen && !(cluster.isReady ?? cluster.masters.length > 0),
  })
})

function trackConnection(
  redis: NodeRedis,
  opened: string,
  ended: string,
  traits: ConnectionTraits,
): Connection {
  const connection = new Connection(traits)
  if (!redis.isOpen) connection.handleEnd()
  redis.on(opened, () => connection.handleOpen())
  redis.on(ended, () => connection.handleEnd())
  redis.on(errorMonitor, (error: unknown) => {
    if (!redis.isOpen) connection.handleEnd()
    else if (traits.isOpening())
      connection.handleLoss(error instanceof Error ? error : new Error(String(error)))
  })
  return connection
}
