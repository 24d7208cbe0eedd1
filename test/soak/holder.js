import { once } from 'node:events'
import { get } from 'node:http'
import { HOST, nameOf, STORES } from './settings.js'

const ANSWER_MS = 10_000

/** Has a server take a slot on every store, and kills it. Resolves to each slot's `{ store, account }`. */
export async function killHolder(member) {
  const slots = Object.keys(STORES).map((store) => ({ store, account: 'killed' }))
  for (const { store, account } of slots) {
    const request = get({
      host: HOST,
      port: member.port,
      path: `/${nameOf(store, 'slots')}/endless`,
      headers: { 'x-account': account, 'x-forwarded-for': '192.0.2.1' },
    }).on('error', () => {})
    await once(request, 'response', { signal: AbortSignal.timeout(ANSWER_MS) })
  }
  await member.kill()
  return slots
}
