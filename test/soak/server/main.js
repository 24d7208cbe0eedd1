// One server of the fleet: `main.js <framework> <{ addresses, startedAt } as JSON>`. It answers its parent's questions in turn.
import { setTimeout as sleep } from 'node:timers/promises'
import { createAdmin } from '@spillway/admin'
import { toPrometheus } from '@spillway/metrics'
import { Registry } from 'prom-client'
import { LIMITERS, MAX_WAIT_MS, nameOf, now, POLICIES, SLOTS, STORES } from '../settings.js'
import * as apps from './apps.js'
import { Journal } from './journal.js'
import { LIMITS } from './limits.js'
import { readCounts, readResources } from './readings.js'
import { answer } from './route.js'
import { connect } from './stores.js'

const DRAIN_MS = 3000

const abandon = () => process.exit(1)
process.on('disconnect', abandon)

const framework = process.argv[2]
const { addresses, startedAt } = JSON.parse(process.argv[3])
const journal = new Journal()
const registry = new Registry()
const connections = []
const plans = {}
for (const store in STORES) {
  const connection = await connect(store, addresses[store], framework)
  connections.push(connection)
  for (const [limiter, { kind, policy }] of Object.entries(LIMITERS))
    plans[nameOf(store, limiter)] = { kind, store: connection.byPolicy[policy] }
}
let rawOf

function optionsFor(name, { cache, queue }, toRaw) {
  rawOf = toRaw
  const { kind, store } = plans[name]
  const headerOf = (request, header) => rawOf(request).headers[header]
  const line = (waits) =>
    queue({ maxWait: MAX_WAIT_MS, when: (request) => (journal.reachedQueue(rawOf(request)), waits) })
  const key = (request) => headerOf(request, 'x-account')
  return { name, store, key, trustProxy: 1, ...LIMITS[kind]({ cache, line, headerOf, startedAt }) }
}

const { server, limiters, close } = await apps[framework]({
  names: Object.keys(plans),
  optionsFor,
  route: (request) => journal.run(request, answer),
})
server.prependListener('request', (request, response) =>
  journal.arrived(request, response, limiters[apps.nameIn(request.url)].stats().storeDown),
)
for (const [name, limiter] of Object.entries(limiters)) {
  toPrometheus(limiter, registry)
  limiter.on('decision', (decision, request) => journal.decided(rawOf(request), decision, plans[name].kind))
  limiter.on('storeError', () => {})
}
const admins = {}
for (const store in STORES) admins[store] = createAdmin(limiters[nameOf(store, 'ruled')])
await Promise.all(Object.values(admins).map((admin) => admin.overrides()))

const questions = {
  /** A whole fleet that opens its connections at once can pass the timeout, and cause an outage of its own. */
  async warm(store) {
    const own = POLICIES.map((policy) => limiters[nameOf(store, policy)])
    const answers = (limiter) =>
      limiter.peek('warm').then(
        () => true,
        () => false,
      )
    const deadline = now() + DRAIN_MS
    for (const limiter of own) while (!(await answers(limiter)) && now() < deadline) await sleep(50)
    return {}
  },
  async round(store) {
    const deadline = now() + DRAIN_MS
    do await sleep(50)
    while (journal.open > 0 && now() < deadline)
    // A client may have left while its request was with the store, whose answer may start a route or free a slot.
    do await sleep(STORES[store].timeoutMs)
    while (journal.open > 0 && now() < deadline)
    return { visits: journal.take(), counts: await readCounts(store, limiters, registry) }
  },
  resources: readResources,
  admin: (store, method, args) =>
    admins[store][method](...args).then(
      (result) => (result === false ? { error: 'No such rule was in force.' } : { id: result.id }),
      (error) => ({ error: error.message }),
    ),
  /** Adds to each `{ store, account }` how many slots its store says are `held`. */
  slots: (keys) =>
    Promise.all(
      keys.map(async ({ store, account }) => {
        const { remaining } = await limiters[nameOf(store, 'slots')].peek(account)
        return { store, account, held: SLOTS - remaining }
      }),
    ),
}

process.on('message', async ([question, ...args]) => {
  if (question !== 'stop') return process.send(await questions[question](...args))
  for (const admin of Object.values(admins)) await admin.close()
  await close()
  for (const { disconnect } of connections) await disconnect()
  process.off('disconnect', abandon).disconnect()
})
process.send({ port: server.address().port })
