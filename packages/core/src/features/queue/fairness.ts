// The `fairBy` and `weight` options.
import { toPlainKey } from '../../keys/key-text.js'
import { invalidOption } from '../../options/errors.js'
import { andThen, type MaybePromise } from '../../options/maybe-async.js'
import { orDefault, readNumber } from '../../options/option-checks.js'
import type { Amount, Resolver } from '../../limiter/options.js'
import type { WaitRequest } from '../../limiter/request-queue.js'

type GroupName = string | number | bigint | null | undefined

export interface FairnessOptions<Subject> {
  /** Waiters with the same value share one fair-queuing weight. By default, waiters with the same keys do. */
  fairBy?: GroupName | Resolver<Subject, GroupName>
  /** A group of weight 3 gets three times the share. Default 1. */
  weight?: Amount | Resolver<Subject, Amount | undefined> | undefined
}

export const FAIRNESS_OPTIONS: readonly string[] = ['fairBy', 'weight']

/** Throws for a constant that would be rejected later. */
export function checkFairness<Subject>({ fairBy, weight }: FairnessOptions<Subject>): void {
  if (typeof fairBy !== 'function') readGroupName(fairBy)
  if (typeof weight !== 'function') readWeight(weight)
}

export function readWaitRequest<Subject>(
  subject: Subject,
  cost: number | undefined,
  { fairBy, weight }: FairnessOptions<Subject>,
): MaybePromise<WaitRequest<Subject>> {
  if (fairBy === undefined && weight === undefined) return { subject, cost, fairBy, weight: 1, isLate: false }
  const waitRequest = andThen(typeof fairBy === 'function' ? fairBy(subject) : fairBy, (name) =>
    andThen(typeof weight === 'function' ? weight(subject) : weight, (share) => ({
      subject,
      cost,
      fairBy: readGroupName(name),
      weight: readWeight(share),
      isLate: false,
    })),
  )
  return waitRequest instanceof Promise
    ? waitRequest.then((known) => ({ ...known, isLate: true }))
    : waitRequest
}

function readGroupName(value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined
  if (typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint')
    return toPlainKey(String(value))
  throw invalidOption('fairBy', value, '`fairBy` must be a string or a number.')
}

function readWeight(value: unknown): number {
  return readNumber(orDefault(value, 1), 'weight', 0.001, 1_000_000)
}
