// Operators' rules, as one limiter takes them. The admin package stores them, and says which are in force.
import type { AddressTable } from '../../keys/address-table.js'
import type { Limit, Override } from '../limit.js'

export interface KeyRules {
  /** 0 if it is not blocked. */
  blockedUntil: number
  /** The latest comes last, and wins. */
  readonly overrides: Override[]
  /** Each adds to the period that holds its start. */
  readonly grants: Grant[]
}

interface Grant {
  readonly start: number
  readonly tokens: number
  /** Where the period depends on the subject, only a decision shows when it ends. */
  readonly noteEnd: ((end: number) => void) | undefined
}

export interface LimitRules {
  /** For every key. */
  readonly overrides: readonly Override[]
  readonly byKey: Pick<ReadonlyMap<string, KeyRules>, 'size' | 'get'>
}

/** Times are epoch milliseconds. */
export interface Rules<Subject> {
  now(): number
  /** Until when each range is blocked. */
  readonly addresses: Pick<AddressTable<unknown>, 'of'> | undefined
  of(limit: Limit<Subject>): LimitRules
  /**
   * Gives the record that the admin keeps of a key in any case. Noting there that the key has no rule makes three
   * lookups one, and a decision a fifth quicker.
   */
  recordsOf(limit: Limit<Subject>): (key: string) => { clearedBy: object | undefined }
  /** For an override that the limit, as the code now has it, cannot take. */
  unfit(error: unknown): void
}
