// What befalls a round's store, once in the round.
import { setTimeout as sleep } from 'node:timers/promises'
import { now, STORES } from './settings.js'

const restart = ({ server }) => server.restart()

/** How each begins and ends. */
const KINDS = {
  kill: [({ server }) => server.kill(), restart],
  freeze: [({ server }) => server.freeze(), ({ server }) => server.thaw()],
  'freeze, then kill': [({ server }) => server.freeze(), restart],
  lock: [({ server }) => server.lock(), ({ server }) => server.unlock()],
  stall: [({ relay }) => relay.stall(), ({ relay }) => relay.resume()],
}

/** The rounds go through these in turn. Any five in a row use every store, so all are warm early. */
export const OUTAGES = [
  ['redis', 'kill'],
  ['postgres', 'freeze'],
  ['sqlite', 'lock'],
  ['farRedis', 'stall'],
  ['farPostgres', 'kill'],
  ['redis', 'freeze'],
  ['postgres', 'kill'],
  ['sqlite', 'lock'],
  ['farRedis', 'freeze, then kill'],
  ['farPostgres', 'stall'],
].map(([store, kind]) => ({ store, kind }))

/**
 * Resolves to `{ store, kind, from, begunAt, to, restartedAt, emptiedAt }` once the store is back.
 * It went away between `from` and `begunAt`. Only Redis is emptied by a restart.
 */
export async function causeOutage(backends, { store, kind }, random) {
  const [begin, end] = KINDS[kind]
  const lengthMs = random.between(1200, 3000)
  await sleep(random.between(1500, 2500))
  const from = now()
  await begin(backends[store])
  const begunAt = now()
  await sleep(lengthMs)
  const restartedAt = end === restart ? now() : undefined
  const emptiedAt = STORES[store].backend === 'redis' ? restartedAt : undefined
  await end(backends[store])
  return { store, kind, from, begunAt, to: now(), restartedAt, emptiedAt }
}
