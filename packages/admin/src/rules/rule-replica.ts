import { type BoardReply, VERSION_FIELD } from '@spillway/core/internal'
import { type BoardVersion, parseVersion } from './board-version.js'
import { createLiftedText, type KnownRule, LIFTED_KEPT_MS, MAX_RULES, parseRule } from './rule.js'

type Fields = NonNullable<BoardReply['fields']>

interface Entry {
  readonly text: string
  /** Undefined for another format, which is kept and not applied. */
  readonly rule: KnownRule | undefined
}

/** Above this count, the oldest lifted ids are evicted. */
const MAX_LIFTED_IDS = 2 * MAX_RULES

/** This process's replica of one board of rules. It never regresses: entries that the store has lost are retained. */
export class RuleReplica {
  version: BoardVersion = parseVersion('')
  lastOrder = 0
  /** The store's time at the latest read. */
  syncedAt = 0
  readonly entries: Map<string, Entry> = new Map()
  /** The entries that the store has lost, or holds in an older state. */
  readonly lostIds: Set<string> = new Set()
  /** The store deletes a lifted rule after ten minutes, and a snapshot may be older than that. */
  private readonly liftedIds = new Set<string>()

  constructor(
    private readonly owner: string,
    private readonly onUnreadable: (id: string) => void,
  ) {}

  /** Merges a full read of the board. */
  replace(fields: Fields, now: number): void {
    const stored = new Map(fields)
    const version = parseVersion(stored.get(VERSION_FIELD) ?? '')
    stored.delete(VERSION_FIELD)
    const mayHavePurged = this.mayHavePurged(version, now)
    for (const [id, { rule }] of this.entries) {
      if (stored.has(id)) continue
      const isLost =
        !mayHavePurged &&
        (rule?.until ?? (version.generation === this.version.generation ? 0 : Infinity)) > now
      if (isLost || (this.lostIds.has(id) && (rule?.until ?? Infinity) > now)) this.lostIds.add(id)
      else this.delete(id, now)
    }
    for (const [id, text] of stored) this.merge(id, text, now)
    this.version = version
  }

  /** Takes the rules `ids`, which a journal named. One that `fields` lacks was deleted. */
  update(ids: readonly string[], fields: Fields, version: BoardVersion, now: number): void {
    const stored = new Map(fields)
    for (const id of ids) {
      const text = stored.get(id)
      if (text === undefined) this.delete(id, now)
      else this.merge(id, text, now)
    }
    this.version = version
  }

  /** Records `id` as lifted, even if a later read shows the rule as active. */
  markLifted(id: string): void {
    if (this.liftedIds.add(id).size > MAX_LIFTED_IDS)
      this.liftedIds.delete(this.liftedIds.values().next().value!)
  }

  /** Whether a rule that the store lacks may have been lifted and deleted since the latest read, rather than lost. */
  private mayHavePurged(version: BoardVersion, now: number): boolean {
    if (version.generation !== this.version.generation) return false
    if (version.writtenAt > 0 && version.writtenAt < this.version.writtenAt) return false
    return now - this.syncedAt >= LIFTED_KEPT_MS || version.purgedAt > this.version.purgedAt
  }

  private merge(id: string, text: string, now: number): void {
    const known = this.entries.get(id)
    let entry = known?.text === text ? known : this.parse(text)
    if (entry.rule === undefined) this.onUnreadable(id)
    const isRevived = entry.rule !== undefined && !entry.rule.isLifted && this.liftedIds.has(id)
    if (isRevived) entry = this.parse(createLiftedText(id, now))
    if (entry.rule?.isLifted) this.markLifted(id)
    if (isRevived) this.lostIds.add(id)
    else this.lostIds.delete(id)
    this.lastOrder = Math.max(this.lastOrder, entry.rule?.order ?? 0)
    this.entries.set(id, entry)
  }

  private delete(id: string, now: number): void {
    if ((this.entries.get(id)?.rule?.until ?? 0) > now) this.markLifted(id)
    this.entries.delete(id)
    this.lostIds.delete(id)
  }

  private parse(text: string): Entry {
    return { text, rule: parseRule(text, this.owner) }
  }
}
