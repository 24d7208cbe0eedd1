// What each action asks the operator.
import type { Action, LimitView, RuleView } from '../src/dashboard/protocol.js'
import type { Field, Proposal } from './confirm.js'

const NOTE: Field = { name: 'note', label: 'Note (optional)' }
const DURATIONS = [
  ['1h', '1 hour'],
  ['15min', '15 minutes'],
  ['1day', '1 day'],
  ['7 days', '7 days'],
  ['', 'Until it is lifted'],
] as const
const FOR: Field = { name: 'for', label: 'For', choices: DURATIONS }
const RANGE: Field = { name: 'key', label: 'Address or range', example: '203.0.113.0/24' }
const SHADOW: Field = {
  name: 'shadow',
  label: 'Enforcement',
  choices: [
    ['', 'As it is'],
    ['true', 'Count, but refuse nobody'],
    ['false', 'Enforce'],
  ],
}
const PERIOD: readonly Field[] = [
  { name: 'anchor', label: 'The date that its periods count from', example: '2027-01-15' },
  { name: 'timeZone', label: 'Its time zone, if it has one', example: 'Europe/Paris' },
]
const SIZES: Record<LimitView['kind'], readonly Field[]> = {
  rate: [
    { name: 'rate', label: 'Rate', example: '1000/min, or unlimited' },
    { name: 'capacity', label: 'Burst (optional)' },
  ],
  calendar: [{ name: 'rate', label: 'Quota', example: '100000/month, or unlimited' }],
  concurrent: [{ name: 'concurrent', label: 'At once', example: '10, or unlimited' }],
}

/** Without a key, `block` asks for a range. */
export function proposalOf(
  action: Exclude<Action, 'lift'>,
  admin: number,
  limit: LimitView,
  key?: string,
): Proposal {
  const who = key ?? 'a range'
  const now = `${limit.name} is now: ${limit.size}.`
  const proposals: Record<typeof action, Omit<Proposal, 'question'>> = {
    block: {
      title: `Block ${who}?`,
      effect: 'Its requests get a 429.',
      verb: 'Block',
      done: `Blocked ${who}.`,
      fields: [...(key ? [] : [RANGE]), FOR, NOTE],
    },
    override: {
      title: `Change the limit for ${who}?`,
      effect: now,
      verb: 'Change',
      done: `Changed for ${who}.`,
      fields: [...SIZES[limit.kind], FOR, NOTE],
    },
    overrideAll: {
      title: 'Change the limit for everybody?',
      effect: now,
      verb: 'Change',
      done: 'Changed for everybody.',
      fields: [...SIZES[limit.kind], SHADOW, FOR, NOTE],
    },
    grant: {
      title: `Give ${who} more?`,
      effect: 'It lasts for the present period.',
      verb: 'Grant',
      done: `Granted to ${who}.`,
      fields: [{ name: 'tokens', label: 'How many more', example: '5000' }, NOTE],
    },
    reset: {
      title: `Reset ${who}?`,
      effect: `What it has used of ${limit.name} is forgotten, and any ban. This cannot be undone.`,
      verb: 'Reset',
      done: `Reset ${who}.`,
      fields: limit.hasOwnPeriods ? PERIOD : [],
    },
  }
  return {
    ...proposals[action],
    question: { ask: action, admin, limit: limit.id, key, isKey: key !== undefined },
  }
}

export function liftOf(admin: number, { id, summary }: RuleView): Proposal {
  return {
    title: 'Lift this rule?',
    effect: summary,
    verb: 'Lift',
    done: 'Lifted.',
    fields: [],
    question: { ask: 'lift', admin, id },
  }
}
