// Every shared store with every supported client, and the faults that can be injected between the two.
import { serveClusterStore } from '@spillway/cluster'
import { libraries as sqliteLibraries } from '../../sqlite/libraries.js'
import { LIBRARIES } from '../../stores/clients.js'
import { nodeCluster, postgres, redis, redisCluster, sqlite } from '../../support/backends.js'
import * as library from '../../support/full-library.js'
import { createMemberHost } from '../../support/member-host.js'
import { createLimiterProxy, startMember } from '../../support/member.js'
import { startSentinel } from '../../support/redis/servers.js'
import { startRelay } from '../../support/relay-server.js'

const host = '127.0.0.1'

/** A member in this process. It shares no store and no connection with another member. */
function createLocalMember(createStore, faults) {
  const callAll = createMemberHost(library, createStore)
  return { limiter: (options) => createLimiterProxy(callAll, options), faults }
}

/** Starts a relay to each of `nodes`. `addresses` maps a node's address to that of its relay. */
async function startRelays(nodes, stack) {
  const relays = await Promise.all(nodes.map(({ port }) => startRelay(port)))
  const forEachRelay = (action) => () => relays.forEach(action)
  stack.defer(forEachRelay((relay) => relay.stop()))
  return {
    ports: relays.map(({ port }) => port),
    addresses: Object.fromEntries(
      nodes.map(({ port }, index) => [`${host}:${port}`, { host, port: relays[index].port }]),
    ),
    faults: {
      stall: forEachRelay((relay) => relay.stall()),
      holdReplies: forEachRelay((relay) => relay.holdReplies()),
      holdRepliesAfter: (text) => relays.forEach((relay) => relay.holdRepliesAfter(text)),
      resume: forEachRelay((relay) => relay.resume()),
      /** Discards the requests and replies that are held. */
      resetConnections: forEachRelay((relay) => relay.cut()),
    },
  }
}

function closeRedisClient(client) {
  if (client.destroy === undefined) client.disconnect()
  else if (client.isOpen) Promise.resolve(client.destroy()).catch(() => {})
}

const createRedisClients = (getNodes, openClient) =>
  LIBRARIES.map(({ name, opening }) => ({
    name,
    async startMember(server, storeOptions, stack) {
      const relays = await startRelays(getNodes(server), stack)
      const client = stack.adopt(openClient(opening, server, relays), closeRedisClient)
      return createLocalMember(() => redis.store(library, client, storeOptions), relays.faults)
    },
  }))

/** Queues the store's messages to and from `worker`, as when the primary's event loop is blocked. */
function interceptMessages(worker) {
  const heldCalls = []
  const heldMethods = new Set()
  for (const method of ['emit', 'send']) {
    const original = worker[method].bind(worker)
    worker[method] = (...args) => {
      const isHeld = heldMethods.has(method) && args.some((arg) => arg?.type?.startsWith('spillway:'))
      return isHeld ? heldCalls.push(() => original(...args)) > 0 : original(...args)
    }
  }
  return {
    stall: () => void heldMethods.add('emit').add('send'),
    holdReplies: () => void heldMethods.add('send'),
    resume() {
      heldMethods.clear()
      for (const call of heldCalls.splice(0)) call()
    },
  }
}

// A deployment's `start` returns its server. Each of its `clients` has `startMember(server, storeOptions, stack)`, which
// returns `{ limiter, faults }` and adds its cleanup to `stack`.

export const REDIS = {
  name: 'Redis',
  start: redis.start,
  clients: createRedisClients(
    (server) => [server],
    (opening, _server, { ports }) => opening.single({ port: ports[0] }),
  ),
}

export const REDIS_CLUSTER = {
  name: 'Redis Cluster',
  start: redisCluster.start,
  clients: createRedisClients(
    ({ nodes }) => nodes,
    (opening, _server, { ports, addresses }) => opening.cluster({ ports }, addresses),
  ),
}

export const REDIS_SENTINEL = {
  name: 'Redis Sentinel',
  start: startSentinel,
  clients: createRedisClients(
    ({ primary, replica }) => [primary, replica],
    (opening, server, { addresses }) => opening.sentinel(server, addresses),
  ),
}

export const POSTGRES = {
  name: 'PostgreSQL',
  start: postgres.start,
  clients: [
    {
      name: 'pg',
      async startMember(server, storeOptions, stack) {
        const { ports, faults } = await startRelays([server], stack)
        // Not awaited: `end` waits for connections that a stalled relay holds.
        const pool = stack.adopt(postgres.connect(ports[0]), (opened) => void opened.end())
        return createLocalMember(() => postgres.store(library, pool, storeOptions), faults)
      },
    },
  ],
}

/** One for each library: each has its own copy of SQLite, and file locks do not exclude two copies in one process. */
export const SQLITE_DEPLOYMENTS = Object.entries(sqliteLibraries).map(([name, openDatabase]) => ({
  name: `SQLite (${name})`,
  start: () => sqlite.start(openDatabase),
  /** The write lock stalls every connection to a file. */
  hasServerPerFleet: true,
  clients: [
    {
      name: 'WAL',
      async startMember(server, storeOptions, stack) {
        const database = stack.adopt(openDatabase(server.port), sqlite.disconnect)
        const isLocked = () => server.database.isTransaction ?? server.database.inTransaction
        const faults = {
          stall: () => isLocked() || server.lock(),
          resume: () => isLocked() && server.unlock(),
        }
        return createLocalMember(() => sqlite.store(library, database, storeOptions), faults)
      },
    },
  ],
}))

export const NODE_CLUSTER = {
  name: 'node:cluster',
  /** This process is the primary. */
  async start(options) {
    let stopServing = serveClusterStore(options)
    return {
      stop: () => stopServing(),
      restart() {
        stopServing()
        stopServing = serveClusterStore(options)
      },
    }
  },
  clients: [
    {
      name: 'IPC',
      async startMember(_server, storeOptions, stack) {
        const member = await startMember(nodeCluster, undefined, { store: storeOptions })
        stack.defer(member.stop)
        return { limiter: member.limiter, faults: interceptMessages(member.worker) }
      },
    },
  ],
}

export const DEPLOYMENTS = [
  REDIS,
  REDIS_CLUSTER,
  REDIS_SENTINEL,
  POSTGRES,
  ...SQLITE_DEPLOYMENTS,
  NODE_CLUSTER,
]
