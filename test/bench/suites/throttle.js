// The time of one throttled call that need not wait, awaited before the next.
import { compare } from '../harness/compare.js'
import { printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 15

const perSecond = 1e9
const roundMs = 100
const work = async (value) => value

const contenders = {
  async spillway() {
    const { createLimiter } = await import('@spillway/core')
    const { throttle } = await import('@spillway/traffic')
    return throttle(work, createLimiter({ rate: `${perSecond}/s` }))
  },
  async bottleneck() {
    const { default: Bottleneck } = await import('bottleneck')
    return new Bottleneck({ reservoir: perSecond }).wrap(work)
  },
  async 'p-throttle'() {
    const { default: pThrottle } = await import('p-throttle')
    return pThrottle({ limit: perSecond, interval: 1000 })(work)
  },
  async limiter() {
    const { RateLimiter } = await import('limiter')
    const limiter = new RateLimiter({ tokensPerInterval: perSecond, interval: 'second' })
    return async (value) => {
      await limiter.removeTokens(1)
      return work(value)
    }
  },
}

export async function prepare({ name }) {
  const call = await contenders[name]()
  async function time(calls) {
    const start = performance.now()
    for (let index = 0; index < calls; index++) {
      if ((await call(index)) !== index) throw new Error(`${name} lost a result.`)
    }
    return performance.now() - start
  }
  // Contenders differ by orders of magnitude, so each warms up to a round of its own size.
  let calls = 16
  while ((await time(calls)) < roundMs) calls *= 2
  return async () => ((await time(calls)) * 1e6) / calls
}

export async function run({ rounds }) {
  const results = await compare({ suite: import.meta.url, names: Object.keys(contenders), rounds })
  const time = printComparison('ns a call', results)
  for (const [peer, atMost] of Object.entries({ bottleneck: 0.5, 'p-throttle': 1, limiter: 1 })) {
    printTarget(`time against ${peer}`, time.spillway / time[peer], { atMost })
  }
}
