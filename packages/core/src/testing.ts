// The conformance suite for store authors. It needs no test framework: each check throws if it fails.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { ADAPTING_CHECKS } from './conformance/adapting.js'
import { ALGORITHM_CHECKS } from './conformance/algorithms.js'
import { BUCKET_CHECKS } from './conformance/buckets.js'
import type { Check, TestLimiter } from './conformance/check.js'
import { QUOTA_CHECKS } from './conformance/quotas.js'
import { SLOT_CHECKS } from './conformance/slots.js'
import { createLimiter } from './setup/create-limiter.js'
import type { Store } from './stores/store.js'

export interface StoreCheck {
  readonly name: string
  readonly run: () => Promise<void>
}

const CHECKS = { ...BUCKET_CHECKS, ...ALGORITHM_CHECKS, ...ADAPTING_CHECKS, ...QUOTA_CHECKS, ...SLOT_CHECKS }

/**
 * The checks that every store has to pass, to be run one at a time by any test runner. `createStore` is called
 * for each limiter: return a new store on the same server, or the same store if it lives in the process.
 */
export function storeConformance(createStore: () => Store): StoreCheck[] {
  return Object.entries(CHECKS).map(([name, check]) => ({ name, run: () => runCheck(check, createStore) }))
}

async function runCheck(check: Check, createStore: () => Store): Promise<void> {
  const name = randomUUID()
  const limiters: TestLimiter[] = []
  const errors: Error[] = []
  try {
    await check((options) => {
      const limiter = createLimiter({ name, store: createStore(), ...options })
      limiter.on('storeError', (error) => errors.push(error))
      limiters.push(limiter)
      return limiter
    })
  } finally {
    await Promise.all(limiters.map((limiter) => limiter.close()))
  }
  // Otherwise the outage policy could pass the check in the store's place.
  assert.deepEqual(errors, [])
}
