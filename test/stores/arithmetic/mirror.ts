// A server's script and `decide` are two implementations of one arithmetic. This holds them together.
import { Bucket } from '@spillway/core/driver'
import * as fc from 'fast-check'
import { expect } from 'vitest'
import { copyBucket, recordWriteTime } from '../../../packages/core/src/algorithms/bucket.js'
import { decide } from '../../../packages/core/src/algorithms/decide.js'
import { getExpiryTime } from '../../../packages/core/src/algorithms/bucket-usage.js'
import { followClock } from '../../../packages/core/src/algorithms/refill.js'
import { OpenBatch } from '../../../packages/core/src/stores/shared/batch.js'
import { PendingOperation, getOperationKind } from '../../../packages/core/src/stores/shared/operation.js'
import { history, KEYS } from './generators.js'

const LOAD_ONLY = { buckets: KEYS.map((key) => ({ keyspace: 'limit', key })), steps: [] }

const toBucketRequest = ({ keyspace, key, held, ...costSpec }) => ({
  keyspace,
  key,
  costSpec: { reserved: 0, scale: 1, queuedUnits: held ? 0 : undefined, ...costSpec },
})

async function answerOnServer(mirror, operations, now) {
  const batch = new OpenBatch(0)
  for (const operation of operations)
    batch.add(new PendingOperation(getOperationKind(operation), operation.requests.map(toBucketRequest)))
  const reply = await mirror.run(batch, now)
  expect(batch.replay(reply.buckets, reply.now).unanswered).toEqual([])
  return batch.calls.map(({ storeResult }) => storeResult)
}

function answerInTypeScript(operations, now, buckets) {
  for (const { requests } of operations)
    for (const { key } of requests) buckets[key] = followClock(buckets[key], now)
  const byKey = {
    load: ({ key }) => copyBucket(buckets[key]),
    save: ({ key }, bucket) => (buckets[key] = recordWriteTime(bucket, now)),
  }
  return operations.map((operation) =>
    decide(getOperationKind(operation), operation.requests.map(toBucketRequest), byKey, now),
  )
}

const answerOf = ({ allowed, shadowRefused, results }) => ({ allowed, shadowRefused, results })

/** A rule's sizes come with each call, and are not stored. */
const stateOf = (bucket) =>
  bucket?.rule && { ...bucket, rule: { ...bucket.rule, capacity: 0, tokens: 0, initial: 0 } }

async function expectStored(mirror, buckets, now, latest) {
  const stored = await mirror.run(LOAD_ONLY, now)
  expect(stored.buckets.map(stateOf)).toEqual(KEYS.map((key) => stateOf(buckets[key])))
  for (const key of KEYS) buckets[key] = followClock(buckets[key], now)
  const kept = LOAD_ONLY.buckets.filter(({ key }) => buckets[key].rule)
  const expiries = kept.map((name) => [name, getExpiryTime(buckets[name.key], buckets[name.key].rule)])
  await mirror.expectExpiries(expiries, latest)
}

/**
 * `mirror` can `clear()` the server, `run(batch, now)` on the test's clock, and `expectExpiries(expiries, latest)`,
 * given each bucket's name and expiry, and the latest time so far.
 */
export async function expectSameArithmetic(mirror, numRuns, histories = history) {
  const agree = fc.property(histories, (batches) => expectSameHistory(mirror, batches))
  await fc.assert(agree, { seed: 41_027, numRuns })
}

export async function expectSameHistory(mirror, batches) {
  await mirror.clear()
  let latest = 0
  const buckets = Object.fromEntries(KEYS.map((key) => [key, new Bucket()]))
  for (const { now, operations } of batches) {
    const answers = await answerOnServer(mirror, operations, now)
    expect(answers.map(answerOf)).toEqual(answerInTypeScript(operations, now, buckets).map(answerOf))
    await expectStored(mirror, buckets, now, (latest = Math.max(latest, now)))
  }
}
