// A run that did not exercise something has proved nothing about it.
import { OUTAGES } from '../outages.js'
import { FRAMEWORKS, RECOVERY_MS } from '../settings.js'
import { outcomeOf } from './outcomes.js'
import { MIN_ROUNDS } from './resources.js'

const NEAR_CEILING = 0.8

const metOutage = (name) => (request) => request.policy === name && request.visit.decider !== 'store'
const decided = (test) => (request, outage) => request.visit?.decisions > 0 && test(request, outage)
const of = (kind, test) => decided((request) => request.kind === kind && test(request))
const ruled = (kind, standing) => (request) => request.rule?.kind === kind && request.standing === standing

/** What each server has to see. */
const EVENTS = {
  allowed: (request) => outcomeOf(request) === 'allowed',
  'admitted after a wait': (request) => outcomeOf(request) === 'queued',
  replayed: ({ isReplay }) => isReplay === true,
  rejected: ({ status }) => status === 429,
  'left while queued': (request) => outcomeOf(request) === 'left',
  'left mid-response': ({ ending }) => ending === 'cut',
  'new keys': decided(({ isNewcomer }) => isNewcomer),
  "outage under 'local'": decided(metOutage('local')),
  "outage under 'allow'": decided(metOutage('allow')),
  "outage under 'deny'": decided(metOutage('deny')),
  'quota spent': of('quota', ({ visit }) => !visit.allowed && visit.decider === 'store'),
  'quota used in an outage': of('quota', ({ visit }) => visit.allowed && visit.decider === 'process'),
  'quota renewed': of('quota', ({ visit, renewsAt }) => visit.allowed && visit.arrivedAt > renewsAt),
  'slot after a wait': of('slots', (request) => outcomeOf(request) === 'queued'),
  'slot in an outage': of('slots', ({ visit }) => visit.allowed && visit.decider === 'process'),
  'slot, left before the answer': of('slots', ({ visit }) => visit.closedAt < visit.answeredAt),
  'slot, left mid-response': of('slots', ({ ending }) => ending === 'cut'),
  'slot, route broke': of('slots', ({ status }) => status === 500),
  ...Object.fromEntries(
    Object.entries({ block: ['expired'], override: ['expired'], grant: [] }).flatMap(([kind, more]) =>
      ['in force', 'lifted', ...more].map((standing) => [`${kind} ${standing}`, ruled(kind, standing)]),
    ),
  ),
  ...Object.fromEntries(
    OUTAGES.map(({ store, kind }) => [
      `back on ${store} after ${kind}`,
      decided(
        ({ visit }, outage) =>
          outage.store === store &&
          outage.kind === kind &&
          visit.decider === 'store' &&
          visit.arrivedAt > outage.to + RECOVERY_MS,
      ),
    ]),
  ),
}

export class Coverage {
  rounds = 0
  counts = Object.fromEntries(
    Object.keys(EVENTS).map((event) => [event, Object.fromEntries(FRAMEWORKS.map((name) => [name, 0]))]),
  )

  add(requests, outage) {
    this.rounds++
    for (const [event, happened] of Object.entries(EVENTS))
      for (const request of requests) if (happened(request, outage)) this.counts[event][request.framework]++
  }

  *check(ceilings) {
    const gap = (what) => ['The run did not exercise everything', what]
    if (this.rounds < MIN_ROUNDS) yield gap(`${this.rounds} rounds are too few to judge memory`)
    for (const [event, counts] of Object.entries(this.counts))
      for (const framework of FRAMEWORKS) if (counts[framework] === 0) yield gap(`${framework}: ${event}`)
    for (const owner of ['store', 'process'])
      if (ceilings[owner].closest < NEAR_CEILING) yield gap(`no ${owner} bucket came near its ceiling`)
  }
}
