// What the conformance checks share.
import { setTimeout as sleep } from 'node:timers/promises'
import type { Limiter } from '../setup/create-limiter.js'
import type { LimiterOptions } from '../limiter/options.js'

export type TestLimiter = Limiter<string, 'either'>
/** Creates a limiter on the store under test. The limiters of one check share a name, unless `options.name` is set. */
type Create = (options: LimiterOptions<string>) => TestLimiter

export type Check = (create: Create) => Promise<void>

/** Too slow to add a token while a check runs. */
export const SLOW = '1/day'

export async function countAllowed(limiter: TestLimiter, key: string, times: number): Promise<number> {
  const decisions = await Promise.all(Array.from({ length: times }, async () => limiter.take(key)))
  return decisions.filter(({ allowed }) => allowed).length
}

export async function getRemaining(limiter: TestLimiter, key: string): Promise<number> {
  return (await limiter.peek(key)).remaining
}

/** Node's timers can fire a millisecond early. */
export function sleepAtLeast(ms: number): Promise<void> {
  return sleep(ms + 2)
}
