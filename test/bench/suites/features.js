// The time that each feature adds to an allowed request on each framework, with few clients and with many.
import { bare, createApp, frameworkNames, generousLimit, peerOn } from '../contenders/apps.js'
import { features } from '../contenders/features.js'
import { compare } from '../harness/compare.js'
import { format, median, printTable, printTarget } from '../harness/report.js'
import { requestRounds } from '../harness/request-rounds.js'

export const defaultRounds = 7

const launches = 3
const clientCounts = [10, 20_000]

export async function prepare({ framework, name, title, clientCount }) {
  const feature = features[title]
  const trusted = feature.trusted ?? (name === peerOn[framework] ? feature.peerTrusts : undefined)
  // By default this peer forgets all but 5,000 clients, and so does not limit the others.
  const options = name === '@fastify/rate-limit' ? { cache: clientCount, ...feature[name] } : feature[name]
  const server = await createApp({ framework, name, limit: generousLimit, options, trusted })
  const clients = Array.from({ length: clientCount }, (_, index) => feature.client(index))
  return requestRounds(server, clients, { isLimited: name !== bare })
}

/** Spillway's added time and the peer's. */
async function measure(spec, rounds) {
  const limiters = ['spillway', peerOn[spec.framework]]
  const names = [bare, ...limiters.filter((name) => name in features[spec.title])]
  const results = await compare({ suite: import.meta.url, names, spec, rounds, launches })
  const added = (times) => median(times.map((time, round) => time - results[bare][round]))
  return limiters.map((name) => (name in results ? added(results[name]) : undefined))
}

export async function run({ rounds }) {
  for (const framework of frameworkNames) {
    const rows = [['', ...clientCounts.flatMap((count) => [`${format(count)} clients`, 'peer'])]]
    const slower = []
    for (const [title, { isAboutKeys = true }] of Object.entries(features)) {
      const row = [title]
      for (const clientCount of isAboutKeys ? clientCounts : clientCounts.slice(0, 1)) {
        const [own, peer] = await measure({ framework, title, clientCount }, rounds)
        row.push(format(own, 1), peer === undefined ? '-' : format(peer, 1))
        if (own > peer) slower.push(`${title}, ${format(clientCount)} clients`)
      }
      rows.push(Array.from(rows[0], (_, column) => row[column] ?? ''))
    }
    printTable(`${framework}: µs added to an allowed request, beside ${peerOn[framework]}`, rows)
    printTarget('cells slower than the peer', slower.length, { atMost: 0, unit: '' })
    for (const cell of slower) console.log(`         ${cell}`)
  }
}
