// The time that a limiter adds to an allowed request. It is as small as the noise of a socket, so the requests
// reach the real server through memory, and each short round is set against the bare app's round beside it.
import {
  bare,
  createApp,
  frameworkNames,
  generousLimit,
  headersOnly,
  limiterNames,
} from '../contenders/apps.js'
import { compareAddedTime } from '../harness/added-time.js'
import { printTarget } from '../harness/report.js'
import { requestRounds } from '../harness/request-rounds.js'

export const defaultRounds = 30

/** The most that Spillway may add, as a share of what each peer adds. */
const targets = {
  Express: { 'express-rate-limit': 0.5, hitlimit: 1 },
  Koa: { 'koa-ratelimit': 0.5 },
  Fastify: { '@fastify/rate-limit': 0.625 },
}

const rate = `${generousLimit}/day`
const user = (request) => request.headers['x-user']

/** An app has more than one limiter, and V8 compiles the code that they share for all of them. */
const neighbours = {
  '/secret': { rate, key: { header: 'x-user' }, headers: 'draft-7' },
  '/plans': { rate: () => rate, key: user, cost: () => 2, headers: 'legacy' },
  '/window': { rate, algorithm: 'fixed-window', trustProxy: 1, message: 'Later.' },
  '/tiers': {
    limits: [
      { name: 'user', key: user, rate, ban: { after: 10, within: '1min', for: '1h' } },
      { name: 'service', key: 'global', rate },
    ],
  },
}

export async function prepare({ framework, name, addressPrefix = '' }) {
  const server = await createApp({ framework, name, limit: generousLimit, neighbours })
  const clients = Array.from({ length: 10 }, (_, index) => ({
    address: `${addressPrefix}203.0.113.${index + 1}`,
  }))
  const others = Object.keys(neighbours).flatMap((url) =>
    clients.map(({ address }, index) => ({ address, url, headers: { 'X-User': `user-${index}` } })),
  )
  // On Fastify these two are hooks that cover every route.
  const isLimited =
    name === 'spillway' || (framework === 'Fastify' && [headersOnly, 'hitlimit'].includes(name))
  const neighbourRound = await requestRounds(server, others, { isLimited })
  const round = await requestRounds(server, clients, { isLimited: name !== bare })
  return async () => {
    await neighbourRound(others.length)
    return round()
  }
}

export async function run({ rounds }) {
  // A server that listens on `::` sees the second form.
  const cases = frameworkNames.flatMap((framework) =>
    ['', '::ffff:'].map((addressPrefix) => ({ framework, addressPrefix })),
  )
  for (const { framework, addressPrefix } of cases) {
    const names = [bare, headersOnly, ...limiterNames(framework)]
    const added = await compareAddedTime({ suite: import.meta.url, framework, addressPrefix, names, rounds })
    for (const [peer, atMost] of Object.entries(targets[framework])) {
      // A ratio to a figure near zero says nothing, so the target is set in microseconds.
      const allowance = Number((Math.max(0, added[peer]) * atMost).toFixed(2))
      printTarget(`time added, within ${atMost}× ${peer}'s`, added.spillway, {
        atMost: allowance,
        unit: ' µs',
      })
    }
  }
}
