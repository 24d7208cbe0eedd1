// Runs a fleet through seeded traffic and trouble, on fake time, and records what each process saw.
import { createLimiter } from '@spillway/core'
import { sharedStore } from '@spillway/core/driver'
import { vi } from 'vitest'
import { seeded } from '../../soak/random.js'
import { Connection, Server } from './network.js'

const PROCESSES = 4
const TRAFFIC_MS = 15_000
const MEAN_GAP_MS = 25
const TROUBLES = 8
const ROUND_TRIPS_MS = [2, 4, 20, 100, 200]
/** Long enough without trouble for a process to come back and charge what it owes. */
const CALM_MS = 4000

/** The first keys are busy, and the last seldom used. */
export const KEYS = Array.from({ length: 12 }, (_, index) => `key${index}`)

class Process {
  /** In the order of their answers: `{ key, askedAt, answeredAt, source, allowed, remaining, banned, outages }`. */
  decisions = []
  /** The admissions that it may not have charged yet. */
  uncharged = []
  outages = 0
  isAlive = true
  #troubledAt = -Infinity

  constructor(connection, limit, storeOptions) {
    this.connection = connection
    this.limiter = createLimiter({ name: 'api', ...limit, store: sharedStore(connection, storeOptions) })
    this.limiter.on('storeError', () => void this.outages++)
    this.limiter.on('storeRecovered', () => void (this.#troubledAt = Date.now()))
  }

  async take(key) {
    const askedAt = Date.now()
    const { allowed, remaining, limits } = await this.limiter.take(key)
    if (!this.isAlive) return
    const answeredAt = Date.now()
    const source = this.#sourceOf(askedAt)
    const decision = { key, askedAt, answeredAt, source, allowed, remaining, banned: limits[0].banned }
    this.decisions.push({ ...decision, outages: this.outages })
    if (source !== 'server' && allowed) this.uncharged.push(decision)
    if (source === 'server' && answeredAt - this.#troubledAt > CALM_MS) this.uncharged = []
  }

  /** A batch that was on its way when an outage began may still be answered in time. */
  #sourceOf(askedAt) {
    if (!this.limiter.stats().storeDown) return 'server'
    return this.connection.heardAt === Date.now() && askedAt < Date.now() ? 'either' : 'local'
  }

  die() {
    this.isAlive = false
    this.connection.end()
    void this.limiter.close()
  }
}

/**
 * `troubles` lists the kinds that may happen: 'stall', 'refusal', 'lost replies' and 'restart'. Returns every process
 * that has lived, the server, and `final`: what a newcomer's `peek` says of each key once all is calm, at `endedAt`.
 */
export async function simulate({ seed, limit, troubles, localShare = 1 }) {
  const { chance, pick, ...random } = seeded(seed)
  const between = (low, high) => Math.floor(random.between(low, high))
  const server = new Server()
  server.skewMs = between(-50, 50)
  const processes = []
  function start() {
    processes.push(new Process(new Connection(server, pick(ROUND_TRIPS_MS)), limit, { localShare }))
    return processes.at(-1)
  }
  const living = Array.from({ length: PROCESSES }, start)

  const happenings = {
    stall: (index, ms) => living[index].connection.stall(ms),
    refusal: (index, ms) => living[index].connection.refuse(ms),
    'lost replies': (index, ms) => living[index].connection.loseReplies(ms),
    restart(index) {
      living[index].die()
      living[index] = start()
    },
  }
  const longestMs = 2500
  for (let count = 0; troubles.length > 0 && count < TROUBLES; count++) {
    const [happen, ms] = [happenings[pick(troubles)], between(100, longestMs)]
    const victims = chance(0.5) ? [...living.keys()] : [between(0, PROCESSES)]
    setTimeout(() => victims.forEach((index) => happen(index, ms)), between(0, TRAFFIC_MS))
  }
  const quietAt = Date.now() + TRAFFIC_MS
  function arrive() {
    void pick(living).take(KEYS[Math.floor(random.between(0, 1) ** 3 * KEYS.length)])
    if (Date.now() < quietAt) setTimeout(arrive, between(0, 2 * MEAN_GAP_MS))
  }
  arrive()
  await vi.advanceTimersByTimeAsync(TRAFFIC_MS + longestMs + CALM_MS)

  const { limiter } = new Process(new Connection(server), limit, {})
  const final = new Map(await Promise.all(KEYS.map(async (key) => [key, await limiter.peek(key)])))
  const endedAt = Date.now()
  for (const each of [limiter, ...living.map((process) => process.limiter)]) void each.close()
  return { processes, server, final, endedAt }
}
