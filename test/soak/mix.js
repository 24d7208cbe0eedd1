// Which requests the clients make.
import { RULED } from './operator.js'
import { callerOf } from './page.js'
import { FRAMEWORKS, LIMITERS, nameOf, now } from './settings.js'

const REGULARS = ['ann', 'bob']
/** A key that first comes in the outage has a full bucket in each process, and so tests the process's share. */
const LATECOMER_MS = 2600
const SHARES = { local: 5, allow: 2, deny: 2, localQuota: 2, strictQuota: 1, slots: 2, ruled: 4 }
const PAGES = ['quick', 'quick', 'slow', 'form']
const SLOT_PAGES = ['quick', 'slow', 'late', 'late', 'late', 'broken']
/** Unevenly busy, so that their quotas run out before, in and after the outage. */
const TENANTS = { renewing: 8, busy: 4, steady: 2, quiet: 1 }
const RENEWS_AFTER_MS = 8500
const DAY_MS = 86_400_000
/** Most slot keys never meet the outage, and so have no excuse for a slot that stays held. */
const SLOT_KEY_MS = 1000

const weighted = (shares) => Object.entries(shares).flatMap(([name, share]) => Array(share).fill(name))
const limiters = weighted(SHARES)
const tenants = weighted(TENANTS)

let lastId = 0

/** Returns a function that plans the next request of a round that begins now. */
export function requestMix(random, store, round) {
  const [start, startDate] = [now(), Date.now()]
  const withLatecomer = [...REGULARS, `late-${round}`]
  const accountFor = {
    rate: (id) =>
      random.chance(0.3) ? `new-${id}` : random.pick(now() - start > LATECOMER_MS ? withLatecomer : REGULARS),
    quota: () => `${random.pick(tenants)}-${round}`,
    slots: () => `job-${round}-${Math.floor((now() - start) / SLOT_KEY_MS)}`,
    rules: () => `${random.pick(RULED)}-${round}`,
  }
  return () => {
    const id = ++lastId
    const limiter = random.pick(limiters)
    const { kind, policy } = LIMITERS[limiter]
    const account = accountFor[kind](id)
    const isNewcomer = account.startsWith('new-')
    const page = random.pick(kind === 'slots' ? SLOT_PAGES : PAGES)
    const renewsInMs = account.startsWith('renewing-') ? RENEWS_AFTER_MS : DAY_MS
    const headers = {
      'x-request-id': id,
      'x-account': account,
      authorization: random.pick(['red', 'blue']),
      'x-forwarded-for': isNewcomer ? addressOf(id) : random.pick(['192.0.2.1', '192.0.2.2']),
      ...(kind === 'quota' && { 'x-anchor': startDate + renewsInMs }),
    }
    const leaves = random.chance(0.2)
    return {
      ...{ id, isNewcomer, store, limiter, kind, policy, headers, account },
      framework: random.pick(FRAMEWORKS),
      caller: callerOf(headers),
      method: page === 'form' ? 'POST' : 'GET',
      url: `/${nameOf(store, limiter)}/${page}`,
      renewsAt: kind === 'quota' ? start + renewsInMs : undefined,
      leavesMidResponse: leaves && page === 'slow',
      patienceMs: leaves && page !== 'slow' ? random.between(0, page === 'late' ? 100 : 500) : undefined,
    }
  }
}

const addressOf = (id) => `10.${(id >> 16) & 255}.${(id >> 8) & 255}.${id & 255}`
