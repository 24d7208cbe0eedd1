// How tenants fare at a saturated limit, in real time, and what a turn costs among few groups and many.
import { setTimeout as sleep } from 'node:timers/promises'
import { createLimiter } from '@spillway/core'
import { compare } from '../harness/compare.js'
import { format, printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 7

const perSecond = 500
const byTenant = (tenant) => tenant
const service = () => createLimiter({ key: 'global', rate: `${perSecond}/s`, capacity: 5, initial: 0 })

/** Nine tenants ask for 20 a second each, and one for 2,000. */
async function heavyAndLight() {
  const limiter = service()
  const light = []
  const ask = async (tenant) => {
    const start = performance.now()
    const { allowed } = await limiter.wait(tenant, { fairBy: byTenant, maxWait: '5s' })
    return allowed ? performance.now() - start : Infinity
  }
  for (let step = 0; step < 80; step++) {
    for (let count = 0; count < 100; count++) void ask('heavy')
    for (let tenant = 0; tenant < 9; tenant++) light.push(ask(tenant))
    await sleep(50)
  }
  const waits = Float64Array.from(await Promise.all(light)).sort()
  await limiter.close()
  console.log(`\nNine light tenants beside one that offers 100 times as much, at ${perSecond}/s`)
  printTarget('light requests served', (100 * waits.filter(Number.isFinite).length) / waits.length, {
    atLeast: 100,
    unit: '%',
  })
  printTarget('p99 wait', waits[Math.floor(waits.length * 0.99)] / (10_000 / perSecond), {
    atMost: 2,
    unit: ' rounds',
  })
}

async function backlogged() {
  const limiter = service()
  const served = new Map([1, 2, 3, 4].map((weight) => [weight, 0]))
  for (let count = 0; count < 2000; count++) {
    for (const weight of served.keys())
      void limiter
        .wait(weight, { fairBy: byTenant, weight })
        .then(({ allowed }) => allowed && served.set(weight, served.get(weight) + 1))
  }
  await sleep(3000)
  await limiter.close()
  const total = served.values().reduce((sum, count) => sum + count)
  const errors = [...served].map(([weight, count]) => Math.abs(count / ((total * weight) / 10) - 1))
  console.log('\nFour backlogged tenants, with weights 1 to 4')
  printTarget('furthest from its share', 100 * Math.max(...errors), { atMost: 5, unit: '%' })
}

/** 20,000 waiters pass through one slot. */
export function prepare({ name }) {
  const [groups, waiters] = [name === 'spillway' ? 10 : 10_000, 20_000]
  const options = { fairBy: byTenant, maxTotal: waiters }
  async function round() {
    const limiter = createLimiter({ key: 'global', concurrent: 1 })
    const start = performance.now()
    await Promise.all(
      Array.from({ length: waiters }, (_, index) =>
        limiter.wait(index % groups, options).then(({ release }) => release()),
      ),
    )
    return ((performance.now() - start) * 1000) / waiters
  }
  return Array.fromAsync({ length: 3 }, round).then(() => round)
}

export async function run({ rounds }) {
  await heavyAndLight()
  await backlogged()
  const many = `${format(10_000)} groups`
  const time = printComparison(
    'µs a turn, among 10 groups',
    await compare({ suite: import.meta.url, names: ['spillway', many], rounds }),
    1,
  )
  printTarget(`time among ${many}`, time[many] / time.spillway, { atMost: 1.5 })
}
