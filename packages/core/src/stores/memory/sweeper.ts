import { runWithoutAsyncContext } from '../../platform/async-context.js'

const PAUSE_BETWEEN_PASSES_MS = 10_000

export interface Sweepable {
  /** Each step is a short slice of work. Returns whether anything is left to sweep later. */
  sweepSlices(): Generator<undefined, boolean>
}

/** Sweeps in the background while there is something to sweep. Keeps neither the process nor its target alive. */
export class Sweeper {
  private timer: NodeJS.Timeout | undefined = undefined
  private readonly target: WeakRef<Sweepable>

  constructor(target: Sweepable) {
    this.target = new WeakRef(target)
  }

  start(): void {
    if (this.timer === undefined)
      runWithoutAsyncContext(() => this.schedule(PAUSE_BETWEEN_PASSES_MS, undefined))
  }

  stop(): void {
    clearTimeout(this.timer)
    this.timer = undefined
  }

  private schedule(delayMs: number, pass: Generator<undefined, boolean> | undefined): void {
    this.timer = setTimeout(() => {
      this.timer = undefined
      this.advance(pass ?? this.target.deref()?.sweepSlices())
    }, delayMs).unref()
  }

  private advance(pass: Generator<undefined, boolean> | undefined): void {
    if (pass === undefined) return
    try {
      const step = pass.next()
      if (step.done !== true) this.schedule(1, pass)
      else if (step.value) this.start()
    } catch {
      // Only the user's clock can throw, and requests report that. From a timer it would end the process.
      this.start()
    }
  }
}
