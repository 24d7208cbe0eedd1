// How closely a throttled stream holds its rate, and whether its memory grows with the bytes that pass.
import assert from 'node:assert/strict'
import { Readable } from 'node:stream'
import { compare } from '../harness/compare.js'
import { format, median, printTable, printTarget } from '../harness/report.js'

export const defaultRounds = 1

const MiB = 2 ** 20
const seconds = 5
const rates = { '64KiB/s': 64 * 1024, '100MiB/s': 100 * MiB }

/** Each chunk is new, so that any which the stream kept would show. */
function* chunksOf(bytes) {
  for (let left = bytes; left > 0; left -= MiB) yield Buffer.alloc(Math.min(left, MiB))
}

function liveBytes() {
  globalThis.gc()
  globalThis.gc() // buffers are counted as free only after a second collection
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return heapUsed + arrayBuffers
}

export async function prepare({ name }) {
  const { createLimiter } = await import('@spillway/core')
  const { throttleStream } = await import('@spillway/traffic')
  const total = rates[name] * seconds
  return async () => {
    // The bucket starts empty, so that no burst counts towards the rate.
    const stream = throttleStream(createLimiter({ rate: name, initial: 0 }))
    const memory = []
    let received = 0
    const start = performance.now()
    for await (const piece of Readable.from(chunksOf(total), { objectMode: false }).pipe(stream)) {
      received += piece.length
      const isSampleDue = received >= rates[name] * (memory.length + 1) && received < total
      if (isSampleDue) memory.push(liveBytes())
    }
    const rate = received / ((performance.now() - start) / 1000)
    assert.equal(received, total, 'Not every byte arrived.')
    return { rate, growth: (Math.max(...memory) - memory[0]) / MiB }
  }
}

export async function run({ rounds }) {
  const results = await compare({ suite: import.meta.url, names: Object.keys(rates), rounds })
  for (const [name, samples] of Object.entries(results)) {
    const rate = median(samples.map((sample) => sample.rate))
    const growth = Math.max(...samples.map((sample) => sample.growth))
    printTable(`a stream at ${name}, for ${seconds} s`, [['bytes a second', format(rate)]])
    printTarget('error of the rate', Math.abs(rate / rates[name] - 1) * 100, { atMost: 2, unit: '%' })
    printTarget('growth of live memory after the first second', growth, { atMost: 4, unit: ' MiB' })
  }
}
