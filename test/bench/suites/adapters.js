// As `overhead`, for Nest, Hono, a fetch handler and plain Node.
import { bare, headersOnly } from '../contenders/apps.js'
import { moreApps } from '../contenders/more-apps.js'
import { compareAddedTime } from '../harness/added-time.js'
import { printTarget } from '../harness/report.js'
import { requestRounds } from '../harness/request-rounds.js'

export const defaultRounds = 20

export async function prepare({ framework, name }) {
  const clients = Array.from({ length: 10 }, (_, index) => ({ address: `203.0.113.${index + 1}` }))
  return requestRounds(await moreApps[framework][name](), clients, { isLimited: name !== bare })
}

export async function run({ rounds }) {
  for (const [framework, apps] of Object.entries(moreApps)) {
    const names = Object.keys(apps)
    const added = await compareAddedTime({ suite: import.meta.url, framework, names, rounds })
    const [, , , peer] = names
    if (peer === undefined) continue
    // Half of the peer's time, unless setting two headers takes longer than that.
    const isAtFloor = added[headersOnly] > added[peer] / 2
    const [against, atMost] = isAtFloor ? [headersOnly, 1.3] : [peer, 0.5]
    printTarget(`time added, against ${against}`, added.spillway / added[against], { atMost })
  }
}
