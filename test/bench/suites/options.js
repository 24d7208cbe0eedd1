// The time that each option adds to an allowed request, over a plain limiter's, on every adapter.
import { memoryStore } from '@spillway/core'
import { cache, queue } from '@spillway/core/adapter'
import { generousLimit } from '../contenders/apps.js'
import { distinctKeys } from '../contenders/limiters.js'
import { allAdapters, limitedApp } from '../contenders/more-apps.js'
import { compare } from '../harness/compare.js'
import { format, median, printTable } from '../harness/report.js'
import { requestRounds } from '../harness/request-rounds.js'

export const defaultRounds = 15

const clientCounts = [10, 20_000]
const rate = `${generousLimit}/day`

const optionSets = {
  plain: () => ({}),
  sliding: () => ({ algorithm: 'sliding-window' }),
  quota: () => ({ rate: `${generousLimit}/month`, store: memoryStore() }),
  ban: () => ({ ban: { after: 10, within: '1min', for: '1h' } }),
  'two limits': () => ({
    rate: undefined,
    limits: [
      { name: 'client', rate },
      { name: 'service', key: 'global', rate },
    ],
  }),
  refundWhen: () => ({ refundWhen: 'success' }),
  concurrent: () => ({ rate: undefined, concurrent: 100 }),
  queue: () => ({ onLimit: queue() }),
  cache: () => ({ onLimit: cache() }),
}

export async function prepare({ framework, name, clientCount }) {
  const clients = distinctKeys(clientCount).map((address) => ({ address }))
  return requestRounds(await limitedApp(framework, optionSets[name]()), clients)
}

export async function run({ rounds }) {
  const [plain, ...others] = Object.keys(optionSets)
  for (const clientCount of clientCounts) {
    const rows = [['', plain, ...others]]
    for (const framework of allAdapters) {
      const spec = { framework, clientCount }
      const times = await compare({ suite: import.meta.url, names: [plain, ...others], spec, rounds })
      const added = (name) => median(times[name].map((time, round) => time - times[plain][round]))
      rows.push([framework, ...[median(times[plain]), ...others.map(added)].map((each) => format(each, 1))])
    }
    printTable(`µs a request, and what each option adds: ${format(clientCount)} clients`, rows)
  }
}
