import type { Decision, WaitOptions } from '@spillway/core'
import { invalidOption } from '@spillway/core/internal'

/** A limiter on any store. */
export interface Waitable<Subject = string> {
  wait(subject: Subject, options?: WaitOptions<Subject>): Promise<Decision>
}

/** The options of `wait`, and its subject. */
export const KEY_AND_WAIT_OPTIONS: readonly string[] = [
  'key',
  'cost',
  'priority',
  'signal',
  'maxWait',
  'maxPerKey',
  'maxTotal',
  'fairBy',
  'weight',
]

/** The limiter refused the tokens, so the work was not run. */
export class RefusedError extends Error {
  override readonly name = 'RefusedError'
  readonly code = 'SPILLWAY_REFUSED'
  readonly decision: Decision

  constructor(decision: Decision) {
    super(
      decision.retryAfterMs === Infinity
        ? 'The limiter refused: the cost can never fit.'
        : 'The limiter refused: the wait is too long, its line is full, it is closed or its store is down.',
    )
    this.decision = decision
  }
}

export function checkLimiter(value: unknown): void {
  if (typeof (value as Partial<Waitable> | null | undefined)?.wait === 'function') return
  throw invalidOption('limiter', value, 'Give a limiter from createLimiter().')
}

export function requireAllowed(decision: Decision): Decision {
  if (!decision.allowed) throw new RefusedError(decision)
  return decision
}

/** Refunds every limit's tokens and slots, for work that was not run. */
export async function refundDecision(decision: Decision): Promise<void> {
  for (const { name } of decision.limits) await decision.settle(0, name)
  await decision.release()
}

/** `limiter.wait`, except that a refusal rejects with a `RefusedError`. */
export function acquire<Subject>(
  limiter: Waitable<Subject>,
  subject: Subject,
  options?: WaitOptions<Subject>,
): Promise<Decision> {
  return limiter.wait(subject, options).then(requireAllowed)
}
