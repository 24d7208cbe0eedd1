// The messages between the dashboard page and its server.

/**
 * Carries a `DashboardCommand` as percent-encoded JSON. A cross-origin request needs a preflight to set it, and no
 * body parser reads it.
 */
export const COMMAND_HEADER = 'x-spillway'

export type Action = 'block' | 'override' | 'overrideAll' | 'grant' | 'reset' | 'lift'

export interface DashboardCommand {
  readonly ask: 'overview' | 'standing' | Action
  /** The index of the admin in the dashboard's list. */
  readonly admin?: number
  /** The `id` of a limit. */
  readonly limit?: string
  readonly key?: string
  /** Whether `key` names a client on the page, and is not a typed address or range. */
  readonly isKey?: boolean
  readonly by?: 'requests' | 'refused'
  /** The `id` of a rule. */
  readonly id?: string
  readonly options?: Readonly<Record<string, string | boolean>>
}

export interface LimitView {
  readonly id: string
  readonly name: string
  readonly route: string | undefined
  readonly size: string
  readonly kind: 'rate' | 'calendar' | 'concurrent'
  /** Whether a quota's period depends on the request. */
  readonly hasOwnPeriods: boolean
  /** Whether all clients share its keys. */
  readonly isCommon: boolean
  readonly allowed: number
  readonly refused: number
}

export interface KeyView {
  readonly key: string
  readonly allowed: number
  readonly refused: number
  readonly isBlocked: boolean
}

export interface RuleView {
  readonly id: string
  readonly summary: string
  readonly note: string | undefined
  readonly start: number
  readonly end: number | undefined
}

/** Times are the store's, in epoch milliseconds. */
export interface Overview {
  readonly admins: readonly string[]
  readonly readOnly: boolean
  readonly store: 'local' | 'up' | 'down'
  readonly storeError: string | undefined
  /** The number of processes whose requests are counted. */
  readonly processes: number
  readonly limits: readonly LimitView[]
  /** The limit that `top` and `series` are of. */
  readonly chosen: string
  readonly top: readonly KeyView[]
  /** Seconds since the epoch, then requests a second that were allowed, and refused. */
  readonly series: [number[], number[], number[]]
  /** The latest 100 rules. */
  readonly rules: readonly RuleView[]
  readonly ruleCount: number
  readonly process: readonly (readonly [label: string, figure: number])[]
}

export interface KeyStatus {
  /** The key as stored. */
  readonly key: string
  readonly summary: string
  readonly rules: readonly RuleView[]
}
