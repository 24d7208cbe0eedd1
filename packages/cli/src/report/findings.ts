// The content that the terminal report and the HTML report share.
import { escapeControls } from '../escape.js'
import type { Log, UnreadableLine } from '../log/log.js'
import { describeUnreadable } from '../log/read-log.js'
import type { ReplayResult } from '../replay/replay.js'
import type { Timeline } from '../replay/timeline.js'

export interface LogFacts {
  readonly requests: number
  readonly clients: number
  readonly from: string
  readonly to: string
  readonly unreadable: number
  readonly firstUnreadable: UnreadableLine | null
  readonly otherMessages: number
  readonly proxyWarning: string | null
}

export interface Run {
  readonly name: string
  readonly result: ReplayResult
  readonly timeline: Timeline | undefined
}

export interface Findings {
  readonly facts: LogFacts
  /** A description of the limits. */
  readonly limits: string
  /** A line for each limit of a config. Empty for the one limit that flags give. */
  readonly configured: readonly string[]
  readonly chosen: Run
  /** Empty without `--compare`. */
  readonly compared: readonly Run[]
}

/** The first row holds the headings. */
export interface Table {
  readonly title: string
  readonly rows: readonly (readonly string[])[]
}

const MAX_CLIENT_LENGTH = 64

export const count = (value: number): string => value.toLocaleString('en-US')
export const formatPercent = (part: number, whole: number): string => `${((100 * part) / whole).toFixed(2)}%`
const formatCountWithNoun = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? '' : 's'}`
const formatTimestamp = (iso: string): string => `${iso.slice(0, 10)} ${iso.slice(11, 19)}`
const formatClientLabel = (client: string): string =>
  escapeControls(client.length > MAX_CLIENT_LENGTH ? `${client.slice(0, MAX_CLIENT_LENGTH)}…` : client)

export function getLogFacts({ times, clientNames, lines, proxyWarning }: Log): LogFacts {
  return {
    requests: times.length,
    clients: clientNames.length,
    from: new Date(times[0]!).toISOString(),
    to: new Date(times.at(-1)!).toISOString(),
    ...lines,
    firstUnreadable: lines.firstUnreadable ?? null,
    proxyWarning: proxyWarning ?? null,
  }
}

export function describeLog(facts: LogFacts): string[] {
  const { requests, clients, from, to, unreadable, firstUnreadable, otherMessages } = facts
  const lines = [
    `${formatCountWithNoun(requests, 'request')} from ${formatCountWithNoun(clients, 'client')}, ${formatTimestamp(from)} to ${formatTimestamp(to)} UTC.`,
  ]
  if (facts.proxyWarning !== null) lines.push(`Warning: ${facts.proxyWarning}`)
  if (otherMessages > 0)
    lines.push(`Left out ${formatCountWithNoun(otherMessages, 'line')} with other messages than requests.`)
  if (firstUnreadable)
    lines.push(
      `Skipped ${formatCountWithNoun(unreadable, 'unreadable line')}. ${describeUnreadable(firstUnreadable)}`,
    )
  return lines
}

export function formatHeadline({
  facts,
  chosen: { result },
}: Findings): [label: string, figure: string, detail: string][] {
  const { allowed, refused, clientsRefused, peakBurst } = result
  const { client, at, windowMs } = peakBurst
  const burst =
    client === null || at === null
      ? ''
      : `in ${windowMs / 1000} s, by ${formatClientLabel(client)} at ${formatTimestamp(at)}`
  return [
    ['Allowed', count(allowed), formatPercent(allowed, facts.requests)],
    ['Refused', count(refused), formatPercent(refused, facts.requests)],
    ['Clients refused', count(clientsRefused), formatPercent(clientsRefused, facts.clients)],
    ['Peak admitted burst', count(peakBurst.requests), burst],
  ]
}

/** Of equal peaks, the first is named. */
export function describePeak({ step, starts, refused }: Timeline): string {
  const most = Math.max(...refused)
  if (most === 0) return 'Nothing was refused.'
  const from = new Date(starts[refused.indexOf(most)]! * 1000).toISOString()
  return `Refusals peaked at ${count(most)} in the ${step} from ${formatTimestamp(from)} UTC.`
}

export function describeReplay({ facts, limits, configured, chosen: { result } }: Findings): string[] {
  const lines = [...describeLog(facts), `Limits: ${limits}`, ...configured.map((line) => `  ${line}`)]
  if (result.evicted > 0)
    lines.push(
      `The memory store was full and forgot ${formatCountWithNoun(result.evicted, 'bucket')}, so refusals may be too few.`,
    )
  return lines
}

export function createTables({ facts, configured, chosen: { result }, compared }: Findings): Table[] {
  const byLimit = configured.length === 0 ? [] : Object.entries(result.refusedByLimit)
  const tables = [
    {
      title: 'Algorithms',
      rows: [
        ['algorithm', 'allowed', 'refused', 'share', 'clients refused', 'peak burst'],
        ...compared.map(({ name, result: { allowed, refused, clientsRefused, peakBurst } }) => [
          name,
          count(allowed),
          count(refused),
          formatPercent(refused, facts.requests),
          count(clientsRefused),
          count(peakBurst.requests),
        ]),
      ],
    },
    {
      title: 'Refusals by limit',
      rows: [['limit', 'refused'], ...byLimit.map(([name, refused]) => [name, count(refused)])],
    },
    {
      title: 'Clients refused most',
      rows: [
        ['client', 'requests', 'refused', 'share'],
        ...result.mostRefused.map(({ client, requests, refused }) => [
          formatClientLabel(client),
          count(requests),
          count(refused),
          formatPercent(refused, requests),
        ]),
      ],
    },
  ]
  return tables.filter(({ rows }) => rows.length > 1)
}
