// The `version` field of a board of rules: `<generation>.<write id>[.<history as JSON>]`. Release 0.2 compares the whole
// text and reads the generation, and writes no history.
import { randomUUID } from 'node:crypto'

/** One write: when it was made, the id of the write before it, and the rules that it changed. */
type JournalEntry = readonly [writtenAt: number, previousWriteId: string, ruleIds: readonly string[]]

export interface BoardVersion {
  readonly text: string
  readonly generation: string
  readonly writeId: string
  /** Epoch milliseconds on the store's clock, like `purgedAt`. 0 if unknown. */
  readonly writtenAt: number
  /** When lifted rules were last deleted before their expiry. */
  readonly purgedAt: number
  /** The latest writes, oldest first. */
  readonly journal: readonly JournalEntry[]
}

/** Journal retention, which spans many polling intervals. */
const JOURNAL_MS = 5000
const MAX_JOURNAL_IDS = 256

export function parseVersion(text: string): BoardVersion {
  const [generation = '', writeId = '', ...rest] = text.split('.')
  const version = { text, generation, writeId, writtenAt: 0, purgedAt: 0, journal: [] }
  try {
    const [writtenAt, purgedAt, journal] = JSON.parse(rest.join('.')) as [number, number, JournalEntry[]]
    return { ...version, writtenAt, purgedAt, journal: [...journal] }
  } catch {
    return version
  }
}

/** Without `ruleIds`, the journal is empty, and other processes read the whole board. */
export function createNextVersion(
  previous: BoardVersion,
  ruleIds: readonly string[] | undefined,
  now: number,
  hasPurged: boolean,
): BoardVersion {
  const recent = previous.journal.filter(([writtenAt]) => writtenAt > now - JOURNAL_MS)
  const journal: JournalEntry[] = ruleIds === undefined ? [] : [...recent, [now, previous.writeId, ruleIds]]
  while (journal.reduce((count, [, , ids]) => count + ids.length, 0) > MAX_JOURNAL_IDS) journal.shift()
  const history = JSON.stringify([now, hasPurged ? now : previous.purgedAt, journal])
  return parseVersion(`${previous.generation || randomUUID()}.${randomUUID()}.${history}`)
}

/** The rules that changed from `known` to `current`. Undefined if the journal does not lead from one to the other. */
export function listChangedIds(known: BoardVersion, current: BoardVersion): string[] | undefined {
  const index = current.journal.findIndex(([, previousWriteId]) => previousWriteId === known.writeId)
  if (index < 0 || known.generation !== current.generation) return undefined
  return [...new Set(current.journal.slice(index).flatMap(([, , ruleIds]) => ruleIds))]
}
