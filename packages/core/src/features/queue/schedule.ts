import { runWithoutAsyncContext } from '../../platform/async-context.js'
import { getMonotonicMicros } from '../../platform/monotonic-time.js'
import { Heap } from './heap.js'
import { type BucketQueue, hasPrecedence, type QueueEntry } from './bucket-queue.js'

/** `setTimeout` treats a longer delay as 1 ms. */
export const MAX_TIMER_MS: number = 2 ** 31 - 1

/** Processes each queue when it is due. It uses one timer, which keeps the process alive. */
export class Schedule<Waiter extends QueueEntry> {
  private readonly sleeping = new Heap<BucketQueue<Waiter>>((a, b) => a.dueAt < b.dueAt)
  /** Ordered by first waiter, so that a bucket that several queues need goes to the waiter with precedence. */
  private readonly due = new Heap<BucketQueue<Waiter>>((a, b) => hasPrecedence(a.first!, b.first!))
  private timer: NodeJS.Timeout | undefined = undefined
  private timerAt = Infinity

  /** `processQueue` must remove the queue's first waiter, set a later `dueAt`, or set its state to `trying`. */
  constructor(private readonly processQueue: (queue: BucketQueue<Waiter>) => void) {}

  /** Call after each change of a queue's first waiter, `dueAt` or `state`. */
  update(queue: BucketQueue<Waiter>): void {
    this.sleeping.remove(queue)
    this.due.remove(queue)
    if (queue.state !== 'idle' || queue.first === undefined) return
    if (queue.dueAt === 0) this.due.add(queue)
    else this.sleeping.add(queue)
  }

  /** Processes queues until none is due, then sets the timer. */
  run(): void {
    const now = getMonotonicMicros()
    for (let queue = this.sleeping.first; queue && queue.dueAt <= now; queue = this.sleeping.first) {
      queue.dueAt = 0
      this.update(queue)
    }
    for (let queue = this.due.first; queue; queue = this.due.first) this.processQueue(queue)
    this.setTimer(this.sleeping.first?.dueAt ?? Infinity)
  }

  private setTimer(dueAt: number): void {
    if (dueAt === this.timerAt) return
    clearTimeout(this.timer)
    this.timerAt = dueAt
    if (dueAt === Infinity) return
    const delayMs = Math.min(MAX_TIMER_MS, Math.ceil((dueAt - getMonotonicMicros()) / 1000))
    this.timer = runWithoutAsyncContext(() => setTimeout(this.handleTimer, Math.max(1, delayMs)))
  }

  private readonly handleTimer = (): void => {
    this.timerAt = Infinity
    this.run()
  }
}
