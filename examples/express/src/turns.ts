// A heavy and a light tenant share two slots for a few seconds.
import { setTimeout as sleep } from 'node:timers/promises'
import { createLimiter } from '@spillway/core'

const TRIAL_MS = 2500
const JOB_MS = 40
/** How many jobs each tenant keeps waiting. */
const TENANTS = { heavy: 40, light: 1 }

export interface Fate {
  readonly tenant: string
  readonly jobs: number
  readonly longestWaitMs: number
}

export async function trial(takesTurns: boolean): Promise<Fate[]> {
  const limiter = createLimiter({ key: 'global', concurrent: 2 })

  async function work(tenant: string, waits: number[]): Promise<void> {
    for (;;) {
      const askedAt = performance.now()
      await using slot = await limiter.wait(tenant, { fairBy: takesTurns ? tenant : undefined })
      if (!slot.allowed || askedAt > endsAt) return
      waits.push(performance.now() - askedAt)
      await sleep(JOB_MS)
    }
  }

  const endsAt = performance.now() + TRIAL_MS
  void sleep(TRIAL_MS).then(() => limiter.close())
  const fates = Object.entries(TENANTS).map(async ([tenant, workers]) => {
    const waits: number[] = []
    await Promise.all(Array.from({ length: workers }, () => work(tenant, waits)))
    return { tenant, jobs: waits.length, longestWaitMs: Math.round(Math.max(0, ...waits)) }
  })
  return Promise.all(fates)
}
