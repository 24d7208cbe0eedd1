// What a key costs, and how the memory store behaves at its bound and while it cleans up.
import assert from 'node:assert/strict'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { caller, distinctKeys, keyAt, limiters } from '../contenders/limiters.js'
import { compare } from '../harness/compare.js'
import { format, median, printComparison, printTable, printTarget } from '../harness/report.js'

export const defaultRounds = 1

const maxKeys = 1_000_000
const floodKeys = 10_000_000
const keysPerTurn = 100
const cleanUpDeadlineMs = 60_000
const hour = 3_600_000

const shapes = {
  'IPv4 addresses': keyAt,
  'e-mail addresses': (index) => `customer.${String(index).padStart(8, '0')}@mail.example.com`,
  '128 characters': (index) => String(index).padStart(70, 'a').padEnd(128, 'z'),
}

// Keeps what is being weighed from the collector.
const retained = []

async function bytesInUse() {
  for (let pass = 0; pass < 3; pass++) {
    globalThis.gc()
    await nextTurn() // array buffers are freed after the collection
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return heapUsed + arrayBuffers
}

/** Calls `step` once a turn of the event loop while it returns true. The result includes collector pauses. */
async function longestTurnMs(step) {
  let longest = 0
  for (let more = true; more;) {
    const start = performance.now()
    more = step()
    await nextTurn()
    longest = Math.max(longest, performance.now() - start)
  }
  return longest
}

/** A limiter on a clock that stands still until `refill` is called. */
async function floodTarget(keyOf) {
  const { createLimiter, memoryStore } = await import('@spillway/core')
  let now = 0
  let taken = 0
  const store = memoryStore({ maxKeys, clock: () => now })
  const limiter = createLimiter({ rate: '100/h', store })
  retained.push(limiter)
  return {
    store,
    refill: () => (now += hour),
    floodUpTo: (total) =>
      longestTurnMs(() => {
        for (let key = 0; key < keysPerTurn; key++) assert(limiter.take(keyOf(taken++)).allowed)
        return taken < total
      }),
  }
}

const measurements = {
  async bytesPerKey({ name, keyCount }) {
    const keys = distinctKeys(keyCount)
    await limiters[name](1) // loads the library, whose code is no part of a key's cost
    const before = await bytesInUse()
    const call = caller(await limiters[name](keyCount), keys)
    retained.push(call)
    await call(keyCount)
    // The peers keep the strings that they are given, which were weighed before. Spillway keeps a copy.
    const copiedText = name === 'spillway' ? keys.reduce((sum, key) => sum + key.length, 0) : 0
    return ((await bytesInUse()) - before - copiedText) / keyCount
  },

  async flood({ shape }) {
    const { store, floodUpTo } = await floodTarget(shapes[shape])
    const growingMs = await floodUpTo(maxKeys)
    const fullBytes = await bytesInUse()
    const earlyMs = await floodUpTo(3 * maxKeys)
    const earlyBytes = await bytesInUse()
    const lateMs = await floodUpTo(floodKeys)
    const lateBytes = await bytesInUse()
    const { keys, evicted } = store.stats()
    assert(keys <= maxKeys, `The store holds ${keys} keys, which is over its bound.`)
    assert.equal(keys + evicted, floodKeys)
    return { growingMs, evictingMs: Math.max(earlyMs, lateMs), fullBytes, earlyBytes, lateBytes }
  },

  async cleanUp({ shape }) {
    const { store, floodUpTo, refill } = await floodTarget(shapes[shape])
    await floodUpTo(maxKeys)
    await bytesInUse()
    assert.equal(store.stats().keys, maxKeys)
    refill()
    const deadline = performance.now() + cleanUpDeadlineMs
    const cleaningMs = await longestTurnMs(() => store.stats().keys > 0 && performance.now() < deadline)
    assert.equal(store.stats().keys, 0, 'The timer did not drop every full bucket in time.')
    return { cleaningMs, cleanBytes: await bytesInUse() }
  },
}

export const prepare = (spec) => () => measurements[spec.measurement](spec)

export async function run({ rounds }) {
  // Each round needs an empty heap, and so a process of its own.
  const measure = (names, spec) =>
    compare({ suite: import.meta.url, names, spec, rounds: 1, launches: rounds })

  // Tables grow in steps, so a key costs more at some counts than at others.
  for (const keyCount of [150_000, maxKeys]) {
    const results = await measure(Object.keys(limiters), { measurement: 'bytesPerKey', keyCount })
    const bytes = printComparison(`Bytes a key without its text, keys: ${format(keyCount)}`, results, 1)
    if (keyCount === maxKeys) printTarget('a key', bytes.spillway, { atMost: 64, unit: ' bytes' })
  }

  for (const shape of Object.keys(shapes)) await printFlood(shape, measure)
}

async function printFlood(shape, measure) {
  const figures = {}
  for (const measurement of ['flood', 'cleanUp']) {
    const { spillway } = await measure(['spillway'], { measurement, shape })
    for (const name in spillway[0]) figures[name] = median(spillway.map((round) => round[name]))
  }
  const row = (label, bytes, ms) => [label, format(bytes / 2 ** 20, 1), ms === undefined ? '' : format(ms, 1)]
  printTable(`A flood of distinct keys (${shape}), with maxKeys at ${format(maxKeys)}`, [
    ['', 'MiB with key text', 'longest block, ms'],
    row('up to the bound', figures.fullBytes, figures.growingMs),
    row('to three times the bound', figures.earlyBytes),
    row(`to ${format(floodKeys)} keys`, figures.lateBytes, figures.evictingMs),
    row("the timer's clean-up", figures.cleanBytes, figures.cleaningMs),
  ])
  printTarget('memory at the end against three times the bound', figures.lateBytes / figures.earlyBytes, {
    atMost: 1.1,
  })
  printTarget('longest block in the flood', Math.max(figures.growingMs, figures.evictingMs), {
    atMost: 10,
    unit: ' ms',
  })
  printTarget('longest block while cleaning up', figures.cleaningMs, { atMost: 10, unit: ' ms' })
}
