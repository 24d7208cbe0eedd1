// An operator, who makes and lifts rules in each round, each time through any of the servers.
import { setTimeout as sleep } from 'node:timers/promises'
import { now, PLAIN, RAISED, RECOVERY_MS } from './settings.js'

const OPTIONS = {
  block: {},
  override: { limit: 'burst', rate: `${RAISED}/s` },
  grant: { limit: 'monthly', tokens: RAISED - PLAIN },
}

/** A round has an account for each. One rule of each kind is lifted, and a grant cannot be timed. */
export const RULED = ['timed-block', 'timed-override', 'block', 'override', 'grant']

/**
 * Makes the rules before the outage, and lifts them after it. Resolves to a `{ kind, account, forMs, made, lifted }`
 * for each, where a change is `{ from, to, error }`.
 */
export async function operate({ fleet, store, round, random }, outage) {
  async function change(method, ...args) {
    const from = now()
    const answer = await random.pick(fleet).ask('admin', store, method, args)
    return { from, to: now(), ...answer }
  }
  const rules = []
  for (const name of RULED) {
    const kind = name.replace('timed-', '')
    const account = `${name}-${round}`
    const forMs = kind === name ? undefined : Math.round(random.between(2000, 7000))
    const options = { ...OPTIONS[kind], ...(forMs && { for: forMs }) }
    rules.push({ kind, account, forMs, made: await change(kind, account, options) })
  }
  await outage
  await sleep(RECOVERY_MS)
  for (const rule of rules) if (!rule.forMs && rule.made.id) rule.lifted = await change('lift', rule.made.id)
  return rules
}
