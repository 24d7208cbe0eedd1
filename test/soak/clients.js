// Sends a round's requests, and notes how each ended for its client.
import { Agent, request as httpRequest } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { readPage } from './page.js'
import { HOST, now, ROUND_MS } from './settings.js'

const TICK_MS = 10
const GIVE_UP_MS = 10_000
const MAX_OPEN = 900
const BURST = 40
const MAX_ROUND_MS = 60_000

/**
 * Sends for a round, and on until `notBefore` settles. Resolves to the planned requests, each with its `ending`:
 * `answered`, `left`, `cut`, `hung` or `failed`.
 */
export async function sendRound({ ports, nextRequest, random, perSecond, notBefore }) {
  // With a timeout, the agent heeds the servers' Keep-Alive field and drops an idle socket before they do.
  const agent = new Agent({ keepAlive: true, timeout: 60_000 })
  const sent = []
  let open = 0
  let mayEnd = false
  const allowEnd = () => (mayEnd = true)
  notBefore.then(allowEnd, allowEnd)
  const start = now()
  for (let elapsed = 0; elapsed < (mayEnd ? ROUND_MS : MAX_ROUND_MS); elapsed = now() - start) {
    const due = (elapsed * perSecond) / 1000 + (random.chance(0.01) ? BURST : 0)
    while (sent.length < due && open < MAX_OPEN) {
      const plan = nextRequest()
      open++
      sent.push(send(plan, ports[plan.framework], agent).then((result) => (open--, { ...plan, ...result })))
    }
    await sleep(TICK_MS)
  }
  const requests = await Promise.all(sent)
  agent.destroy()
  return requests
}

function send({ method, url, headers, patienceMs, leavesMidResponse }, port, agent) {
  return new Promise((resolve) => {
    const request = httpRequest({ host: HOST, port, agent, method, path: url, headers })
    const timer = setTimeout(
      () => leave(patienceMs === undefined ? 'hung' : 'left'),
      patienceMs ?? GIVE_UP_MS,
    )
    function end(result) {
      clearTimeout(timer)
      resolve(result)
    }
    function leave(ending) {
      end({ ending })
      request.destroy()
    }
    const fail = (error) => end({ ending: 'failed', error: error.message })

    request.on('error', fail).end()
    request.on('response', (response) => {
      let body = ''
      response.on('error', fail).on('data', (chunk) => {
        body += chunk
        if (leavesMidResponse && response.headers['content-length'] === undefined) leave('cut')
      })
      response.on('end', () =>
        end({
          ending: 'answered',
          status: response.statusCode,
          isReplay: response.headers['cache-status'] !== undefined,
          retryAfter: response.headers['retry-after'],
          addressee: response.headers['x-caller'],
          page: response.statusCode === 200 ? readPage(body) : undefined,
        }),
      )
    })
  })
}
