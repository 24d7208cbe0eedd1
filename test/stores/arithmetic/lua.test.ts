import { describe, expect, it } from 'vitest'
import { createBucketConfig } from '../../../packages/core/src/algorithms/bucket-config.js'
import { OpenBatch } from '../../../packages/core/src/stores/shared/batch.js'
import { PendingOperation } from '../../../packages/core/src/stores/shared/operation.js'
import { FAST_PATH } from '../../../packages/redis/src/lua-fast-path.js'
import { SCRIPT } from '../../../packages/redis/src/script.js'
import { decodeReply, encodeBatch } from '../../../packages/redis/src/wire.js'
import { uniformHistory } from './generators.js'
import { useLua54, useRedisLua } from './interpreters.js'
import { expectSameArithmetic, expectSameHistory } from './mirror.js'
import { describeRuleChanges } from './rule-changes.js'

const DAY_MS = 86_400_000

const mirrorOn = (lua) => ({
  clear: lua.clear,
  async run(batch, now) {
    const keys = batch.buckets.map(({ key }) => key)
    return decodeReply(await lua.run(keys, encodeBatch(batch, now), now), batch)
  },
  /** A full bucket whose period began in the past is due at once, and so expires just after it was written. */
  async expectExpiries(expiries, latest) {
    const storedMs = await lua.expiries()
    for (const [{ key }, due] of expiries) {
      expect(Number(storedMs[key])).toBeGreaterThanOrEqual(due / 1000)
      expect(Number(storedMs[key])).toBeLessThan(Math.max(due, latest) / 1000 + 20)
    }
  },
})

describe.each([
  ["Redis's Lua 5.1", useRedisLua, 800],
  ['Lua 5.4, which has 64-bit integers', useLua54, 400],
])('%s', (_, useLua, numRuns) => {
  const mirror = mirrorOn(useLua())

  it('gives the same answers, buckets and expiries as TypeScript', { timeout: 120_000 }, async () => {
    await expectSameArithmetic(mirror, numRuns)
  })

  it('matches TypeScript on the fast path and its fallback', { timeout: 120_000 }, async () => {
    await expectSameArithmetic(mirror, numRuns / 2, uniformHistory)
  })

  describeRuleChanges(mirror.run, numRuns / 50)

  it('multiplies past 2^63, as 9999991/30d needs', async () => {
    const rule = createBucketConfig({ tokens: 9_999_991, per: 30 * DAY_MS }, 9_999_991, 9_999_991)
    const take = (cost) => ({
      kind: 'take',
      requests: [{ keyspace: 'limit', key: 'a', rule, cost, requiredUnits: cost }],
    })
    const batches = [1, 0.5, 0.25].map((share, index) => ({
      now: 1.8e15 + index * 11 * DAY_MS * 1000,
      operations: [take(rule.capacity * share)],
    }))
    await expectSameHistory(mirror, batches)
  })
})

describe('the fast path', () => {
  const lua = useRedisLua(SCRIPT.replace(FAST_PATH, () => `${FAST_PATH} do return 'fallback' end`))
  const rule = createBucketConfig({ tokens: 1, per: DAY_MS }, 5)
  const now = 1.8e15

  function createTakes(...keys) {
    const batch = new OpenBatch(0)
    const costSpec = { rule, cost: rule.unit, requiredUnits: rule.unit, shadow: false }
    for (const key of keys) batch.add(new PendingOperation('take', [{ keyspace: 'limit', key, costSpec }]))
    return batch
  }

  it('runs takes of one token-bucket configuration without the general path', async () => {
    await lua.clear()
    await mirrorOn(lua).run(createTakes('a', 'b', 'a', 'a'), now)
    const { buckets } = await mirrorOn(lua).run(createTakes('a', 'b'), now)
    expect(buckets.map(({ spent }) => spent / rule.unit)).toEqual([3, 1])
  })

  it('writes nothing after the deadline', async () => {
    await lua.clear()
    const batch = createTakes('a')
    const reply = await lua.run(['a'], encodeBatch(batch, now - 1), now)
    expect(decodeReply(reply, batch).buckets).toBeUndefined()
    expect(await lua.client().dbsize()).toBe(0)
  })

  it.each([
    ['a list', 'rpush', 'item'],
    ['a zero byte', 'set', '\0'],
    ['a string of the same length as a bucket', 'set', 'x'.repeat(42)],
  ])('falls back before its first write if a key holds %s', async (_, command, value) => {
    await lua.clear()
    await lua.client()[command]('b', value)
    const reply = await lua.run(['a', 'b'], encodeBatch(createTakes('a', 'b'), now), now)
    expect(String(reply)).toBe('fallback')
    expect(await lua.client().keys('*')).toEqual(['b'])
  })
})
