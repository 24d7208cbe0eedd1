const ROWS_PER_STEP = 1000
/** A sweep scans four rows for each inserted row, so that it keeps up with any rate of new keys. */
const NEW_ROWS_PER_STEP = 250
const INTERVAL_MS = 1000

/** Decides when a SQL driver sweeps its table for expired rows, and how many rows the sweep scans. */
export class SweepPacer {
  private newRowCount = 0
  private dueAtMs = -Infinity

  /** One sweep scans at most `maxSteps` × 1,000 rows. */
  constructor(private readonly maxSteps: number = Infinity) {}

  addNewRows(count: number): void {
    this.newRowCount += count
  }

  isDue(nowMs: number): boolean {
    return this.newRowCount >= NEW_ROWS_PER_STEP || nowMs >= this.dueAtMs
  }

  /** The number of rows that the next sweep should scan. */
  getScanRowCount(): number {
    const stepCount = Math.max(1, Math.floor(this.newRowCount / NEW_ROWS_PER_STEP))
    return Math.min(this.maxSteps, stepCount) * ROWS_PER_STEP
  }

  /** Subtracts the new rows that a scan of `scanRowCount` rows accounts for. `Infinity` subtracts all of them. */
  deductScan(scanRowCount: number): void {
    this.newRowCount = Math.max(0, this.newRowCount - (scanRowCount / ROWS_PER_STEP) * NEW_ROWS_PER_STEP)
  }

  scheduleNext(nowMs: number): void {
    this.dueAtMs = nowMs + INTERVAL_MS
  }
}
