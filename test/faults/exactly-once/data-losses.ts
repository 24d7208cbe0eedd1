// The ways in which each store can lose data. `prepare` runs at the time to which a rollback returns.
import { expect } from 'vitest'
import { postgres, redis } from '../../support/backends.js'
import {
  NODE_CLUSTER,
  POSTGRES,
  REDIS,
  REDIS_CLUSTER,
  REDIS_SENTINEL,
  SQLITE_DEPLOYMENTS,
} from './deployments.js'
import { createKeys, WAIT_OPTIONS } from './fleet.js'
import { waitUntil } from '../../support/wait.js'

const MAX_CLUSTER_KEYS = 1000
const FILLER = 'x'.repeat(2000)

const forEachPrimary = (action) => (server) =>
  Promise.all((server.nodes ?? [server.primary ?? server]).map(action))

/** Lowers `maxmemory`, and writes other keys until Redis has evicted three quarters of the tenants' keys. */
async function evictTenantKeys({ port }) {
  using stack = new DisposableStack()
  const client = stack.adopt(redis.connect(port), redis.disconnect)
  const countTenantKeys = async () => (await client.keys('*tenant-*')).length
  const initialCount = await countTenantKeys()
  // A cluster node accepts only keys of its own slots, so the filler reuses the hash tag of one of its keys.
  const hashTag = /\{.*?\}/.exec(await client.randomkey())?.[0] ?? ''
  const usedBytes = Number(/used_memory:(\d+)/.exec(await client.info('memory'))[1])
  await client.config('SET', 'maxmemory-policy', 'volatile-lru', 'maxmemory', usedBytes + 200_000)
  for (let index = 0; (await countTenantKeys()) > initialCount / 4; index++) {
    expect(index).toBeLessThan(5000)
    await Promise.all(
      createKeys(20).map((_, offset) => client.set(`${hashTag}filler-${index}-${offset}`, FILLER, 'EX', 600)),
    )
  }
  await client.config('SET', 'maxmemory', 0)
}

/** The replica stays eligible for promotion, but cannot authenticate to resume replication. */
async function interruptReplication({ primary, replica }) {
  await primary.command('SET', 'before-interruption', 1)
  await waitUntil(
    async () => expect(await replica.command('EXISTS', 'before-interruption')).toBe(1),
    WAIT_OPTIONS,
  )
  await replica.command('CONFIG', 'SET', 'masterauth', 'invalid')
  await primary.command('CLIENT', 'KILL', 'TYPE', 'replica')
}

async function promoteReplica({ name, primary, replica, sentinel }) {
  await primary.kill()
  await waitUntil(
    async () => {
      const [, port] = await sentinel.command('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', name)
      expect(Number(port)).toBe(replica.port)
    },
    { ...WAIT_OPTIONS, timeout: 30_000 },
  )
}

const executeSql = (sql) => async (server) => {
  if (server.database) return server.database.exec(`BEGIN IMMEDIATE; ${sql}; COMMIT`)
  const pool = postgres.connect(server.port)
  await pool.query(sql).finally(() => pool.end())
}

/** The primary evicts the fullest buckets of the limit with the most keys, so these are exhausted buckets of the same limit. */
async function exceedMaxKeys(_server, member) {
  for (let round = 0; round < 5; round++)
    await member.countAdmitted(
      createKeys(MAX_CLUSTER_KEYS).map((key) => `${round}-${key}`),
      100,
    )
}

const restart = forEachPrimary((node) => node.restart())
const flushAll = forEachPrimary((node) => node.command('FLUSHALL'))

export const DATA_LOSSES = [
  ...[REDIS, REDIS_CLUSTER].flatMap((deployment) => [
    { deployment, cause: 'an empty restart', loseData: restart },
    {
      deployment,
      cause: 'a restart from a snapshot',
      prepare: forEachPrimary((node) => node.command('SAVE')),
      loseData: restart,
    },
  ]),
  ...[REDIS, REDIS_CLUSTER, REDIS_SENTINEL].flatMap((deployment) => [
    { deployment, cause: 'FLUSHALL', loseData: flushAll },
    { deployment, cause: 'eviction under volatile-lru', loseData: forEachPrimary(evictTenantKeys) },
  ]),
  {
    deployment: REDIS_SENTINEL,
    cause: 'the promotion of a lagging replica',
    prepare: interruptReplication,
    loseData: promoteReplica,
  },
  ...[POSTGRES, ...SQLITE_DEPLOYMENTS].flatMap((deployment) => [
    { deployment, cause: 'the deletion of every row', loseData: executeSql('DELETE FROM spillway_buckets') },
    {
      deployment,
      cause: 'a restore from a copy',
      prepare: executeSql('CREATE TABLE backup AS SELECT * FROM spillway_buckets'),
      loseData: executeSql('DELETE FROM spillway_buckets; INSERT INTO spillway_buckets SELECT * FROM backup'),
    },
  ]),
  {
    deployment: NODE_CLUSTER,
    cause: 'a restart of serveClusterStore()',
    loseData: (server) => server.restart(),
  },
  {
    deployment: NODE_CLUSTER,
    cause: 'eviction at maxKeys',
    serverOptions: { maxKeys: MAX_CLUSTER_KEYS },
    loseData: exceedMaxKeys,
  },
].map((loss) => ({ name: loss.deployment.name, ...loss }))
