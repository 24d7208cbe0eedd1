// One process's traffic report for one minute, and the aggregation of reports. docs/admin.md describes the format.
import { type Count, countRequests } from './counters.js'

export const MINUTE_MS = 60_000
export const STEP_MS = 5000
export const STEPS: number = MINUTE_MS / STEP_MS
export const REPORT_FORMAT = 1

export interface Series {
  /** Allowed requests per 5 s step. */
  readonly allowed: number[]
  readonly refused: number[]
}

export interface LimitReport extends Series {
  readonly keys: readonly (readonly [
    key: string,
    allowed: number,
    refused: number,
    remaining: number,
    capacity: number,
  ])[]
}

export interface Report {
  readonly format: typeof REPORT_FORMAT
  readonly process: string
  readonly minute: number
  /** The time at which the report was written. */
  readonly at: number
  /** Reports by keyspace. */
  readonly limits: Readonly<Record<string, LimitReport | undefined>>
}

export function parseReport(text: string): Report[] {
  try {
    const report = JSON.parse(text) as { format: unknown }
    return report.format === REPORT_FORMAT ? [report as Report] : []
  } catch {
    return []
  }
}

/** Sorts by descending score. */
export function rankKeys(
  reports: readonly Report[],
  keyspace: string,
  getScore: (count: Count) => number,
): Count[] {
  const totals = new Map<string, Count>()
  for (const { limits } of reports.toSorted((a, b) => a.minute - b.minute || a.at - b.at)) {
    for (const [key, allowed, refused, remaining, capacity] of limits[keyspace]?.keys ?? []) {
      const earlier = totals.get(key) ?? { allowed: 0, refused: 0 }
      totals.set(key, {
        key,
        allowed: earlier.allowed + allowed,
        refused: earlier.refused + refused,
        remaining,
        capacity,
      })
    }
  }
  const scoring = [...totals.values()].filter((count) => getScore(count) > 0)
  return scoring.sort(
    (a, b) => getScore(b) - getScore(a) || countRequests(b) - countRequests(a) || (a.key < b.key ? -1 : 1),
  )
}

export function createEmptySeries(length: number): Series {
  return { allowed: Array<number>(length).fill(0), refused: Array<number>(length).fill(0) }
}

export function getSeries(
  reports: readonly Report[],
  keyspace: string,
  firstMinute: number,
  length: number,
): Series {
  const series = createEmptySeries(length)
  for (const { minute, limits } of reports) {
    for (const outcome of ['allowed', 'refused'] as const) {
      limits[keyspace]?.[outcome].forEach((count, step) => {
        const index = (minute - firstMinute) * STEPS + step
        if (index >= 0 && index < length) series[outcome][index]! += count
      })
    }
  }
  return series
}
