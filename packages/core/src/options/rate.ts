import { BYTE_UNIT, explainTokens, toTokens } from './bytes.js'
import { DAY_MS, type Duration, readDuration } from './duration.js'
import { SpillwayError } from './errors.js'
import { NUMBER, normalizeText, toNumber } from './quantity.js'

export const MAX_TOKENS = 1e12

/** A rate with an optional burst capacity. */
export interface Plan {
  tokens: number | string
  per: Duration
  capacity?: number | string | undefined
}

/** `'5/s'`, `'5/15min'`, `'100 per minute'`, `'1000/month'`, `'64KiB/s'`, `'unlimited'`, or a plan. */
export type RateInput = string | Plan

export interface Rate {
  readonly tokens: number
  /** Milliseconds. For a month or a year, 30 or 365 days. */
  readonly per: number
  readonly calendar?: 'month' | 'year'
  readonly capacity?: number
}

type Fault = (fix: string) => Error

const RATE_TEXT = new RegExp(
  `^(${NUMBER}(?: ?${BYTE_UNIT})?) ?(?:r|reqs?|requests?|tokens?|calls?)?(?: ?/ ?| (?:per|an?|every|each|in) )(.+)$`,
  'i',
)
const CALENDAR_PERIOD = /^\s*(?:([\d.]+) ?)?(?:(mo|months?)|(y|yrs?|years?))\s*$/i
const EXAMPLES = "Write tokens and a period, such as '100/min', '5/15min' or { tokens: 100, per: '1min' }."

/** `option` names the value in the error. */
export function parseRate(value: RateInput, option = 'rate'): Rate | 'unlimited' {
  const fault: Fault = (fix) => new SpillwayError('SPILLWAY_INVALID_RATE', option, value, fix)
  const input: unknown = value
  if (!Number.isNaN(toNumber(input))) throw fault(`A number alone has no period. ${EXAMPLES}`)
  if (typeof input === 'string') return readText(normalizeText(input), fault)
  if (typeof input === 'object' && input !== null) return readPlan(input, fault)
  throw fault(EXAMPLES)
}

/** One period's tokens, and at least enough for one request. */
export function getDefaultCapacity({ tokens }: Rate): number {
  return tokens === 0 ? 0 : Math.max(1, tokens)
}

function readText(text: string, fault: Fault): Rate | 'unlimited' {
  if (text.toLowerCase() === 'unlimited') return 'unlimited'
  const [, tokens, period] = RATE_TEXT.exec(text) ?? []
  if (period === undefined) throw fault(explainTokens(text) ?? EXAMPLES)
  if (!Number.isNaN(toNumber(period))) throw fault("The period needs a unit, as in '100/60s'.")
  return { tokens: readTokens(tokens, 'tokens', fault), ...readPeriod(period, fault) }
}

function readPlan(plan: Partial<Record<string, unknown>>, fault: Fault): Rate {
  for (const field in plan) {
    if (field !== 'tokens' && field !== 'per' && field !== 'capacity') {
      throw fault(`A plan has tokens, per and capacity, but no ${field}.`)
    }
  }
  const rate = { tokens: readTokens(plan.tokens, 'tokens', fault), ...readPeriod(plan.per, fault) }
  if (plan.capacity === undefined) return rate
  return { ...rate, capacity: readTokens(plan.capacity, 'capacity', fault) }
}

function readTokens(value: unknown, field: string, fault: Fault): number {
  const tokens = toTokens(value)
  if (tokens === 0 || (tokens >= 1e-6 && tokens <= MAX_TOKENS)) return tokens
  throw fault(explainTokens(value) ?? `Its ${field} must be 0, or a number from 0.000001 to 1e12.`)
}

/** A unit alone, as in `'5/min'`, means one of it. */
function readPeriod(value: unknown, fault: Fault): Pick<Rate, 'per' | 'calendar'> {
  const [, count = '1', month, year] = (typeof value === 'string' && CALENDAR_PERIOD.exec(value)) || []
  if (count !== '1') throw fault("A calendar limit counts by one month or one year, as in '1000/month'.")
  if (month !== undefined) return { per: 30 * DAY_MS, calendar: 'month' }
  if (year !== undefined) return { per: 365 * DAY_MS, calendar: 'year' }

  const period = typeof value === 'string' && /^\s*[a-z]/i.test(value) ? `1 ${value}` : value
  const per = readDuration(period, (fix) => fault(`Its period (per) is not valid. ${fix}`))
  if (per < 0.001) throw fault('Its period (per) must be at least a microsecond.')
  return { per }
}
