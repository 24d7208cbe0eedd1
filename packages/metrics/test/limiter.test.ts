import { readFileSync } from 'node:fs'
import { createLimiter, memoryStore } from '@spillway/core'
import { toOpenTelemetry, toPrometheus } from '@spillway/metrics'
import * as prometheusClient from '@prometheus-io/client'
import * as promClient from 'prom-client'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { ioredis, limiterOn, ownRedis, recovery } from '../../../test/faults/fixtures.js'
import { captureWarnings } from '../../../test/support/warnings.js'
import { exporters } from './exporters.js'

const takeEach = (limiter, keys) => [...keys].forEach((key) => limiter.take(key))

describe.each(exporters)('$name', ({ open, keepsStopped }) => {
  function instrumented(options) {
    const limiter = createLimiter(options)
    const metrics = open()
    return { limiter, ...metrics, stop: metrics.instrument(limiter) }
  }

  it('counts each request once, and a refusal against the limit that lacked the tokens', async () => {
    const { limiter, by } = instrumented({
      skip: (key) => key === 's',
      limits: [
        { name: 'user', rate: (key) => (key === 'v' ? 'unlimited' : '2/day') },
        { name: 'trial', rate: '1/day', shadow: true },
        { name: 'all', rate: '100/day', key: 'global' },
      ],
    })
    takeEach(limiter, 'aaavs')
    limiter.peek('a')
    const outcomesOf = (limit) => by('outcome', 'limit_requests', { limit })
    expect(await by('outcome', 'requests')).toEqual({ allowed: 2, 'shadow-refused': 1, rejected: 1 })
    expect(await outcomesOf('user')).toEqual({ allowed: 2, rejected: 1 })
    expect(await outcomesOf('trial')).toEqual({ allowed: 2, 'shadow-refused': 2 })
    expect(await outcomesOf('all')).toEqual({ allowed: 4 })
  })

  it('reports the slots in use, for concurrent limits alone', async () => {
    const { limiter, by } = instrumented({ limits: [{ name: 'slots', concurrent: 5 }, { name: 'rate' }] })
    const [first] = [...'aab'].map((key) => limiter.take(key))
    first.release()
    expect(await by('limit', 'slots_in_use')).toEqual({ slots: 2 })
    await limiter.close()
  })

  it('counts as banned only those whose key was already banned', async () => {
    const { limiter, by } = instrumented({ rate: '1/day', ban: { after: 2, within: '1h', for: '1h' } })
    takeEach(limiter, 'aaaaaab')
    expect(await by('outcome', 'requests')).toEqual({ allowed: 2, rejected: 2, banned: 3 })
  })

  it("reads a global limit's balance and scale at the scrape", async () => {
    let now = 0
    let scale = 1
    const { limiter, value } = instrumented({
      key: 'global',
      rate: '10/s',
      clock: () => now,
      scale: () => scale,
    })
    const gauges = async () => [await value('tokens'), await value('capacity'), await value('scale')]
    expect(await gauges()).toEqual([10, 10, 1])
    limiter.take('a', 8)
    expect(await gauges()).toEqual([2, 10, 1])
    now = 400
    expect(await gauges()).toEqual([6, 10, 1])
    scale = 0.5
    expect(await gauges()).toEqual([3, 5, 0.5])
    limiter.update({ capacity: 20 })
    expect(await gauges()).toEqual([8, 10, 0.5])
    expect(await value('fill_ratio_count')).toBeUndefined()
  })

  it('gives the latest balance of a global limit whose rate varies by subject', async () => {
    const { limiter, value } = instrumented({ key: 'global', rate: () => '5/day' })
    expect(await value('tokens')).toBeUndefined()
    limiter.take('a', 2)
    expect([await value('tokens'), await value('capacity')]).toEqual([3, 5])
  })

  it('puts the fill of a keyed limit in a histogram', async () => {
    const { limiter, value } = instrumented({ rate: '10/day' })
    takeEach(limiter, 'a'.repeat(11))
    for (let tenths = 0; tenths < 10; tenths++) {
      expect(await value('fill_ratio_bucket', { le: String(tenths / 10) })).toBe(tenths + 2)
    }
    expect(await value('fill_ratio_count')).toBe(11)
    expect(await value('fill_ratio_sum')).toBeCloseTo(4.5)
    expect(await value('tokens')).toBeUndefined()
  })

  it('times those who are admitted from the line, and those who leave it', async () => {
    vi.useFakeTimers()
    onTestFinished(() => vi.useRealTimers())
    const { limiter, value, by } = instrumented({ rate: '1/2s' })
    const leaving = new AbortController()
    const waits = Promise.allSettled([
      limiter.wait('a'),
      limiter.wait('a'),
      limiter.wait('a', { signal: leaving.signal }),
    ])
    expect(await value('queue_depth')).toBe(2)
    await vi.advanceTimersByTimeAsync(3000)
    leaving.abort()
    await waits
    expect(await by('outcome', 'requests')).toEqual({ allowed: 1, queued: 1 })
    expect(await by('le', 'queue_wait_seconds_bucket')).toEqual({
      2.5: 1,
      5: 2,
      10: 2,
      30: 2,
      60: 2,
      '+Inf': 2,
    })
    expect(await value('queue_wait_seconds_sum')).toBeCloseTo(5, 1)
    expect(await value('queue_depth')).toBe(0)
  })

  it('counts keys held and evicted', async () => {
    const { limiter, value } = instrumented({ rate: '5/day', store: memoryStore({ maxKeys: 3 }) })
    takeEach(limiter, 'abcde')
    expect([await value('keys'), await value('keys_evicted')]).toEqual([3, 2])
    expect(await value('store_down')).toBeUndefined()
  })

  it('keeps limiters apart by name, and frees the name of one that stops', async () => {
    const { limiter, instrument, by, stop } = instrumented()
    const other = createLimiter()
    expect(() => instrument(other)).toThrow(/already reports under this name/)
    instrument(other, { name: 'other' })
    instrument(createLimiter({ name: 'idle' }))
    takeEach(limiter, 'a')
    takeEach(other, 'ab')
    expect(await by('limiter', 'requests')).toEqual({ default: 1, other: 2 })

    stop()
    takeEach(limiter, 'a')
    takeEach(other, 'a')
    expect(await by('limiter', 'requests')).toEqual({ other: 3, default: keepsStopped ? 1 : undefined })
    expect(() => instrument(limiter)).not.toThrow()
  })

  it.each([[{ nmae: 'api' }], [{ name: '' }], [{ name: 5 }], ['api']])(
    'refuses the options %j',
    (options) => {
      expect(() => open().instrument(createLimiter(), options)).toThrow(/The only option is a name/)
    },
  )

  it('reports no outage for a limiter that stops during one', async () => {
    const server = await ownRedis()
    const limiter = limiterOn(await ioredis.connect(server.port), { timeout: '1s' }, { name: 'api' })
    const { instrument, value } = open()
    const stop = instrument(limiter)
    await server.kill()
    await limiter.take('a')
    expect([await value('store_down'), await value('scale')]).toEqual([1, 1])

    stop()
    const expected = keepsStopped ? 0 : undefined
    expect([await value('store_down'), await value('scale')]).toEqual([expected, expected])
    instrument(createLimiter({ name: 'api' }))
    expect([await value('store_down'), await value('scale')]).toEqual([expected, 1])
  })

  it('follows Redis into an outage and out of it', async () => {
    const server = await ownRedis()
    const limiter = limiterOn(await ioredis.connect(server.port), { timeout: '1s' }, { key: 'global' })
    const { instrument, value, by } = open()
    instrument(limiter)
    const health = async () => [await value('store_down'), await value('store_errors')]
    await limiter.take('a', 2)
    expect(await value('tokens')).toBe(3)
    expect(await value('store_latency_seconds_count')).toBeGreaterThan(0)
    expect(await value('store_latency_seconds_sum')).toBeGreaterThan(0)
    expect(await health()).toEqual([0, 0])

    await server.kill()
    await limiter.take('a')
    expect(await health()).toEqual([1, 1])
    expect(await value('tokens')).toBe(2)

    await server.restart()
    await recovery(limiter)
    expect(await health()).toEqual([0, 1])
    expect(await by('outcome', 'requests')).toEqual({ allowed: 2 })
  })
})

describe.each([
  ['@prometheus-io/client', prometheusClient],
  ['prom-client', promClient],
])('a registry of %s', (_name, { AggregatorRegistry, Registry }) => {
  function used(registry = new Registry()) {
    const limiter = createLimiter()
    toPrometheus(limiter, registry)
    limiter.take('a')
    return registry
  }
  const allowed = (count) => `\nspillway_requests_total{limiter="default",outcome="allowed"} ${count}\n`

  it('can be in the OpenMetrics format', async () => {
    const registry = used(new Registry(Registry.OPENMETRICS_CONTENT_TYPE))
    expect(await registry.metrics()).toContain(`# TYPE spillway_requests counter${allowed(1)}`)
    expect(() => toPrometheus(createLimiter({ name: 'later' }), registry)).not.toThrow()
  })

  it('can be cleared and used again', async () => {
    const registry = used()
    registry.resetMetrics()
    registry.clear()
    expect(await used(registry).metrics()).toContain(allowed(1))
  })

  it('can be combined with those of other workers', async () => {
    const workers = await Promise.all([used().getMetricsAsJSON(), used().getMetricsAsJSON()])
    const text = await AggregatorRegistry.aggregate(workers).metrics()
    expect(text).toContain(allowed(2))
    expect(text).toContain('spillway_scale{limiter="default",limit="default"} 1\n')
  })

  it.each(['../alerts.yml', '../../../docs/metrics.md'])('has every metric that %s names', (file) => {
    const registry = used()
    const names = readFileSync(new URL(file, import.meta.url), 'utf8').match(/\bspillway_\w+/g)
    const isKnown = (name) => registry.getSingleMetric(name.replace(/_(bucket|sum|count)$/, ''))
    expect(names.filter((name) => !isKnown(name))).toEqual([])
  })
})

it.each([
  ['limiter', () => toPrometheus({}, new promClient.Registry())],
  ['registry', () => toPrometheus(createLimiter())],
  ['meter', () => toOpenTelemetry(createLimiter(), new promClient.Registry())],
])('says so when the %s is none', (option, call) => {
  expect(call).toThrow(expect.objectContaining({ code: 'SPILLWAY_INVALID_OPTION', option }))
})

it('lets an observer that throws harm neither the request nor the metrics', async () => {
  const warnings = captureWarnings()
  const limiter = createLimiter()
  const { instrument, by } = exporters[0].open()
  limiter.observe(() => ({ decided: () => JSON.parse('') }))
  instrument(limiter)
  expect(limiter.take('a').allowed).toBe(true)
  expect(await by('outcome', 'requests')).toEqual({ allowed: 1 })
  expect(warnings().map(({ code }) => code)).toEqual(['SPILLWAY_LISTENER_FAILED'])
})
