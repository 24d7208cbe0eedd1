import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { underLoad } from '@spillway/express'
import { describe, expect, it, onTestFinished } from 'vitest'
import { exportsApp } from '../../examples/recipes/src/exports.js'
import { loadSheddingApp } from '../../examples/recipes/src/load-shedding.js'
import { loginApp } from '../../examples/recipes/src/login.js'
import { modelProxyApp } from '../../examples/recipes/src/model-proxy.js'
import { scratchFolder } from '../packaging/tarballs.js'

const scratch = scratchFolder()

/** Returns a function that sends a GET or, given a body, a POST. */
const clientOf = (url) => (path, headers, body) =>
  fetch(url + path, {
    method: body ? 'POST' : 'GET',
    headers: { 'content-type': 'application/json', ...headers },
    body: JSON.stringify(body),
  })

async function serve(app) {
  const server = app.listen(0, '127.0.0.1')
  onTestFinished(() => server.close().closeAllConnections())
  await once(server, 'listening')
  return clientOf(`http://127.0.0.1:${server.address().port}`)
}

async function statuses(count, send) {
  const seen = []
  while (seen.length < count) {
    const response = await send(seen.length)
    await response.text()
    seen.push(response.status)
  }
  return seen
}

const times = (count, status) => Array(count).fill(status)

describe('the login recipe', () => {
  async function start() {
    const send = await serve(loginApp('secret'))
    return {
      logIn: (account, password = 'open-sesame') => send('/', {}, { account, password }),
      unban: (body, token = 'secret') => send('/unban', { authorization: `Bearer ${token}` }, body),
    }
  }

  it('does not count successful logins', async () => {
    const { logIn } = await start()
    expect(await statuses(12, () => logIn('demo'))).toEqual(times(12, 204))
  })

  it('limits guesses at an account however it is spelt, until it is reset', async () => {
    const { logIn, unban } = await start()
    const spellings = ['demo', 'Demo', 'DEMO', ' demo', 'demo ', 'dEmo']
    expect(await statuses(6, (index) => logIn(spellings[index], 'wrong'))).toEqual([...times(5, 401), 429])
    expect((await logIn('other')).status).toBe(401)
    await unban({ account: 'Demo' })
    expect((await logIn('demo')).status).toBe(204)
  })

  it('bans an address that tries many accounts, until an operator lifts the ban', async () => {
    const { logIn, unban } = await start()
    expect(await statuses(13, (index) => logIn(`user-${index}`))).toEqual([...times(10, 401), 429, 429, 429])
    expect((await unban({ address: '127.0.0.1' }, 'wrong')).status).toBe(403)
    expect((await unban({ address: 'nowhere' })).status).toBe(400)

    const banned = await logIn('demo')
    expect(await banned.json()).toMatchObject({ title: 'Temporarily banned' })
    expect(Number(banned.headers.get('retry-after'))).toBeGreaterThan(3500)

    expect((await unban({ address: '127.0.0.1' })).status).toBe(204)
    expect((await logIn('demo')).status).toBe(204)
  })

  it('bans an address that guesses at one account', async () => {
    const { logIn } = await start()
    expect(await statuses(6, () => logIn('demo', 'wrong'))).toEqual([...times(5, 401), 429])
    const refused = await logIn('demo', 'wrong')
    expect(Number(refused.headers.get('retry-after'))).toBeLessThanOrEqual(180)
    expect(refused.headers.get('ratelimit')).not.toContain('account')
    expect(await statuses(6, () => logIn('demo', 'wrong'))).toEqual(times(6, 429))
    expect(await (await logIn('other')).json()).toMatchObject({ title: 'Temporarily banned' })
  })

  it('turns away fields that are not text', async () => {
    const { logIn } = await start()
    expect((await logIn(['demo'], null)).status).toBe(401)
  })
})

describe('the model proxy recipe', () => {
  async function start(model) {
    const send = await serve(modelProxyApp(model))
    return (prompt, apiKey = 'demo-1') => send('/', { 'x-api-key': apiKey }, { prompt })
  }
  const tokensLeft = ({ headers }) => Number(/"tokens";a=(\d+)/.exec(headers.get('ratelimit'))[1])

  it('charges the prompt, and then each token as it is streamed', async () => {
    const ask = await start()
    const first = await ask('Hello there')
    expect(tokensLeft(first)).toBe(1000 - 2)
    expect(await first.text()).toBe('You said: Hello there ')
    expect(tokensLeft(await ask(''))).toBe(1000 - 2 - 4)
  })

  it('limits requests for each known key', async () => {
    const ask = await start()
    expect(await statuses(11, () => ask('Hi'))).toEqual([...times(10, 200), 429])
    expect((await ask('Hi', 'demo-2')).status).toBe(200)
    expect((await ask('Hi', 'unknown')).status).toBe(401)
  })

  it('stops a reply when the budget runs out, and refuses the next', async () => {
    const ask = await start(async function* () {
      yield* times(1500, 'a')
    })
    expect(await (await ask('Hi')).text()).toHaveLength(999)
    expect(await (await ask('Hi')).json()).toMatchObject({ status: 429, 'violated-policies': ['tokens'] })
  })

  it('stops the model and charges a client that hangs up', async () => {
    let generated = 0
    let stopped = false
    const ask = await start(async function* (prompt) {
      if (prompt === '') return
      try {
        for (;;) yield await sleep(20, String(++generated))
      } finally {
        stopped = true
      }
    })
    await (await ask('Hi')).body.cancel()
    await expect.poll(() => stopped, { timeout: 10_000 }).toBe(true)
    expect(tokensLeft(await ask(''))).toBe(1000 - 1 - generated)
  })
})

/** Runs the built example until the test ends. */
async function startRecipes(database) {
  const child = spawn(
    process.execPath,
    [join(import.meta.dirname, '../../examples/recipes/dist/server.js')],
    {
      env: { ...process.env, PORT: '0', DATABASE: join(scratch, database) },
      stdio: ['ignore', 'pipe', 'inherit'],
    },
  )
  onTestFinished(() => child.kill())
  const [line] = await once(createInterface(child.stdout), 'line')
  const url = line.replace('Listening on ', '')
  return { url, send: clientOf(url), kill: () => (child.kill('SIGKILL'), once(child, 'exit')) }
}

it('keeps the quota of the plans recipe through a restart, and an upgrade', async () => {
  const free = { 'x-api-key': 'demo-free' }
  const monthOf = async ({ send }) => (await (await send('/plans/usage', free)).json())[1]
  const first = await startRecipes('restart.db')
  expect(await statuses(2, () => first.send('/plans/data', free))).toEqual([200, 200])
  const { resetsAt } = await monthOf(first)
  await first.kill()

  const second = await startRecipes('restart.db')
  expect(await statuses(2, () => second.send('/plans/data', free))).toEqual([200, 429])
  expect((await second.send('/plans/data', { 'x-api-key': 'demo-pro' })).status).toBe(200)
  expect((await second.send('/plans/usage', { 'x-api-key': 'unknown' })).status).toBe(401)
  await second.send('/plans/upgrade', free, {})
  expect((await second.send('/plans/data', free)).status).toBe(200)
  expect(await monthOf(second)).toMatchObject({ capacity: 1000, used: 4, remaining: 996, resetsAt })
})

it('runs two exports for a user and twenty in all, and a light tenant next', async () => {
  const running = []
  const send = await serve(exportsApp(() => new Promise((resolve) => running.push(resolve))))
  const ask = (tenant, user) => send('/', { 'x-tenant': tenant, 'x-user': user }, {})
  const count = (expected) => expect.poll(() => running.length).toBe(expected)
  const heavy = times(3).map(() => ask('heavy', 'first'))
  await count(2)
  heavy.push(...times(40).map((_, user) => ask('heavy', user)))
  await count(20)
  await sleep(100)
  const light = ask('light', 'only')
  await sleep(100)
  for (const index of [2, 3, 4]) running[index]('heavy')
  await count(23)
  for (const resolve of running.slice(20)) resolve('soon')
  expect(await (await light).text()).toBe('soon')
  const finishing = setInterval(() => running.forEach((resolve) => resolve('')), 5)
  await Promise.all(heavy).finally(() => clearInterval(finishing))
})

describe('the load shedding recipe', () => {
  it.each([
    ['at rest', 0, 1, 16, 4],
    ['under load', 100, 0.5, 8, 2],
  ])('keeps a fifth for checkout %s', async (_, load, expectedScale, browsing, reserved) => {
    const scale = underLoad({ signal: () => load, target: 10, floor: 0.5 })
    await expect.poll(scale, { timeout: 10_000 }).toBe(expectedScale)
    const send = await serve(loadSheddingApp('20/day', scale))
    expect(await statuses(browsing + 1, () => send('/catalogue'))).toEqual([...times(browsing, 200), 503])
    expect(await statuses(reserved + 1, () => send('/checkout', {}, {}))).toEqual([
      ...times(reserved, 201),
      503,
    ])
  })
})

it('serves the recipes from the built example', async () => {
  const { url, send } = await startRecipes('all.db')
  const responses = await Promise.all([
    send('/login', {}, { account: 'demo', password: 'open-sesame' }),
    send('/model', { 'x-api-key': 'demo-1' }, { prompt: 'Hi' }),
    send('/plans/usage', { 'x-api-key': 'demo-free' }),
    send('/shop/checkout', {}, {}),
    fetch(`${url}/download`, { method: 'HEAD' }),
  ])
  expect(responses.map(({ status }) => status)).toEqual([204, 200, 200, 201, 200])
})
