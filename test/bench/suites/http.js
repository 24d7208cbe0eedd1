// Allowed requests and refusals a second, over loopback.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { get } from 'node:http'
import { createApp, frameworkNames, generousLimit, limiterNames } from '../contenders/apps.js'
import { compare } from '../harness/compare.js'
import { canSeparateCores } from '../harness/cores.js'
import { printComparison, printTarget } from '../harness/report.js'
import { requireWrk, wrk } from '../harness/wrk.js'

export const defaultRounds = 3

const serverCore = 0
const loadCore = -1

async function statusAt(port) {
  const [response] = await once(get({ host: '127.0.0.1', port, agent: false }), 'response')
  return response.resume().statusCode
}

export async function prepare({ framework, name, status }) {
  const refusing = status === 429
  const server = await createApp({ framework, name, limit: refusing ? 1 : generousLimit })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = server.address()
  assert.equal(await statusAt(port), 200) // where the limit is 1, this uses it up

  const round = async () => {
    const { responses, unsuccessful, perSecond } = await wrk(port, loadCore)
    assert.equal(unsuccessful, refusing ? responses : 0, `Not every response was a ${status}.`)
    assert.equal(await statusAt(port), status) // wrk does not tell a 429 from a 500
    return perSecond
  }
  await round() // warms up
  return round
}

export async function run({ rounds }) {
  requireWrk()
  if (!canSeparateCores)
    console.log('Server and load share cores: separating them takes taskset and two cores.')
  for (const framework of frameworkNames) {
    const names = limiterNames(framework)
    const measure = (status) =>
      compare({ suite: import.meta.url, names, spec: { framework, status }, rounds, core: serverCore })
    printComparison(`${framework}: allowed requests a second`, await measure(200))
    const { spillway, ...peers } = printComparison(`${framework}: refusals a second`, await measure(429))
    for (const [peer, perSecond] of Object.entries(peers)) {
      printTarget(`refusals against ${peer}`, spillway / perSecond, { atLeast: 1.25 })
    }
  }
}
