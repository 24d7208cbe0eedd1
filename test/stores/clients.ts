// Every supported client library, with one way to connect it to each kind of deployment.
import * as ioredis6 from 'ioredis'
import * as ioredis5 from 'ioredis5'
import * as iovalkey from 'iovalkey'
import * as redis6 from 'redis'
import * as redis5 from 'redis5'
import { onTestFinished } from 'vitest'

const host = '127.0.0.1'
const quiet = (client) => client.on('error', () => {})

const likeIoredis = ({ Redis, Cluster }, ownVariants = {}) => ({
  single: ({ port }, options) => new Redis({ host, port, ...options }),
  cluster: ({ ports }, options) => new Cluster([{ host, port: ports[0] }], options),
  sentinel: ({ name, port }) => quiet(new Redis({ name, sentinels: [{ host, port }] })),
  opening: {
    single: ({ port }, options) => quiet(new Redis({ host, port, ...options })),
    cluster: ({ ports }, addresses) => quiet(new Cluster([{ host, port: ports[0] }], { natMap: addresses })),
    sentinel: ({ name, port }, addresses) =>
      quiet(new Redis({ name, sentinels: [{ host, port }], natMap: addresses })),
  },
  noOfflineQueue: { enableOfflineQueue: false },
  variants: {
    'a key prefix': { keyPrefix: 'app:' },
    'auto-pipelining': { enableAutoPipelining: true },
    'auto-pipelining and a key prefix': { enableAutoPipelining: true, keyPrefix: 'app:' },
    lazyConnect: { lazyConnect: true },
    ...ownVariants,
  },
})

const likeNodeRedis = ({ createClient, createCluster, createSentinel, RESP_TYPES }, ownVariants) => ({
  single: ({ url }, options) => createClient({ url, ...options }).connect(),
  cluster: ({ nodes }, options) => opened(createCluster({ rootNodes: [{ url: nodes[0].url }], ...options })),
  sentinel: ({ name, port }) => opened(quiet(createSentinel({ name, sentinelRootNodes: [{ host, port }] }))),
  opening: {
    single: ({ port }, { tls, socket, ...options } = {}) =>
      opening(
        createClient({ socket: { host, port, ...socket, ...(tls && { tls: true, ...tls }) }, ...options }),
      ),
    cluster: ({ ports }, nodeAddressMap) =>
      opening(createCluster({ rootNodes: [{ socket: { host, port: ports[0] } }], nodeAddressMap })),
    sentinel: ({ name, port }, nodeAddressMap) =>
      opening(createSentinel({ name, sentinelRootNodes: [{ host, port }], nodeAddressMap })),
  },
  noOfflineQueue: { disableOfflineQueue: true },
  variants: {
    'Buffer replies': { commandOptions: { typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } } },
    ...ownVariants,
  },
})

async function opened(client) {
  await client.connect()
  return client
}

function opening(client) {
  quiet(client)
    .connect()
    .catch(() => {})
  return client
}

/** `opening` gives clients that have only begun to connect. `addresses` maps a node's address to another. */
export const LIBRARIES = [
  { name: 'ioredis 5', ...likeIoredis(ioredis5) },
  { name: 'ioredis 6', ...likeIoredis(ioredis6, { RESP2: { protocol: 2 } }) },
  { name: 'iovalkey', ...likeIoredis(iovalkey) },
  { name: 'node-redis 5', ...likeNodeRedis(redis5, { RESP3: { RESP: 3 } }) },
  {
    name: 'node-redis 6',
    ...likeNodeRedis(redis6, { RESP2: { RESP: 2 }, 'a key prefix': { keyPrefix: 'app:' } }),
  },
]

export const IOREDIS_LIKE = LIBRARIES.filter(({ name }) => name.startsWith('io'))
export const NODE_REDIS = LIBRARIES.filter(({ name }) => name.startsWith('node-redis'))

/** Each library with its default settings, and with each of its own options. */
export const SETUPS = LIBRARIES.flatMap((library) =>
  Object.entries({ 'default settings': {}, ...library.variants }).map(([variant, options]) => [
    `${library.name} with ${variant}`,
    library,
    options,
  ]),
)

export const connect = (server) => new ioredis6.Redis({ host, port: server.port })

/** Closes a client when the test ends, whatever state it is in. */
export function owned(client) {
  onTestFinished(() => {
    if (client.destroy === undefined) client.disconnect()
    else if (client.isOpen) Promise.resolve(client.destroy()).catch(() => {})
  })
  return client
}
