// Names are in lower case: Node and Fastify would otherwise make a lowered copy of each, for each response.
import { conflictingOption } from '../options/errors.js'
import { matchBoolean, orDefault, readChoice, toList } from '../options/option-checks.js'
import type { Adapter } from './adapter.js'
import { formatParameter, formatSeconds, type Quota, getStricterQuota } from './quota.js'

export type HeaderFormat = 'draft-12' | 'draft-8' | 'draft-7' | 'draft-6' | 'legacy' | 'legacy-delta'

/** Sets headers from at least one quota. */
export type HeaderWriter = (
  quotas: readonly Quota[],
  adapter: Pick<Adapter<never, unknown>, 'setHeader'>,
  response: unknown,
) => void

interface Fields {
  readonly names: readonly string[]
  readonly write: HeaderWriter
}

const RECENT_ITEMS = 256

/** Most requests report a count that an earlier one did. Using its text again saves about 0.3 µs. */
function withRecentItems(format: (quota: Quota) => string): (quota: Quota) => string {
  const recent = new Array<{ quota: Quota; text: string } | undefined>(RECENT_ITEMS).fill(undefined)
  return (quota) => {
    const { policy, available, window } = quota
    const index = available & (RECENT_ITEMS - 1)
    const known = recent[index]
    if (
      known?.quota.available === available &&
      known.quota.window === window &&
      known.quota.policy === policy
    )
      return known.text
    return (recent[index] = { quota, text: format(quota) }).text
  }
}

function createNamedItemFields(availableKey: string, windowKey: string): Fields {
  const formatState = withRecentItems(
    ({ policy, available, window }) =>
      `${policy.quotedName}${availableKey}${available}${formatParameter(windowKey, window)}`,
  )
  const write: HeaderWriter = (quotas, adapter, response) => {
    let policies = quotas[0]!.policy.item
    let states = formatState(quotas[0]!)
    for (let index = 1; index < quotas.length; index++) {
      policies += `, ${quotas[index]!.policy.item}`
      states += `, ${formatState(quotas[index]!)}`
    }
    adapter.setHeader(response, 'ratelimit-policy', policies)
    adapter.setHeader(response, 'ratelimit', states)
  }
  return { names: ['ratelimit-policy', 'ratelimit'], write }
}

function createSeparateFields(prefix: string, origin: () => number): Fields {
  const names = [`${prefix}-limit`, `${prefix}-remaining`, `${prefix}-reset`] as const
  const write: HeaderWriter = (quotas, adapter, response) => {
    const { policy, available, reset } = quotas.reduce(getStricterQuota)
    adapter.setHeader(response, names[0], String(policy.capacity))
    adapter.setHeader(response, names[1], String(available))
    if (reset !== Infinity) adapter.setHeader(response, names[2], formatSeconds(origin() + reset))
  }
  return { names, write }
}

/** In drafts 6 and 7 a policy must have a window, which rate 0 does not. */
const UNNAMED_POLICY: Fields = {
  names: ['ratelimit-policy'],
  write(quotas, adapter, response) {
    const { capacity, window } = quotas.reduce(getStricterQuota).policy
    if (window === Infinity) return
    adapter.setHeader(response, 'ratelimit-policy', `${capacity}${formatParameter(';w=', window)}`)
  },
}

const DICTIONARY: Fields = {
  names: ['ratelimit'],
  write(quotas, adapter, response) {
    const { policy, available, reset } = quotas.reduce(getStricterQuota)
    const text = `limit=${policy.capacity}, remaining=${available}${formatParameter(', reset=', reset)}`
    adapter.setHeader(response, 'ratelimit', text)
  },
}

const FORMATS: Record<HeaderFormat, readonly Fields[]> = {
  'draft-12': [createNamedItemFields(';a=', ';w=')],
  'draft-8': [createNamedItemFields(';r=', ';t=')],
  'draft-7': [UNNAMED_POLICY, DICTIONARY],
  'draft-6': [UNNAMED_POLICY, createSeparateFields('ratelimit', () => 0)],
  legacy: [createSeparateFields('x-ratelimit', () => Math.ceil(Date.now() / 1000))],
  'legacy-delta': [createSeparateFields('x-ratelimit', () => 0)],
}

/** Reads the `headers` option. Two formats can stand together unless they define one header differently. */
export function readHeaderWriter(value: unknown): HeaderWriter | undefined {
  const enabled = matchBoolean(value)
  const chosen = enabled === false ? [] : toList(enabled ? 'draft-12' : orDefault(value, 'draft-12'))
  const formats = Object.keys(FORMATS) as HeaderFormat[]
  const fields = [...new Set(chosen.flatMap((format) => FORMATS[readChoice(format, 'headers', formats)]))]
  const clash = fields.flatMap(({ names }) => names).find((name, index, all) => all.indexOf(name) < index)
  if (clash !== undefined)
    throw conflictingOption('headers', value, `These formats each define ${clash}. Keep one of them.`)
  if (fields.length <= 1) return fields[0]?.write
  return (quotas, adapter, response) => {
    for (const { write } of fields) write(quotas, adapter, response)
  }
}
