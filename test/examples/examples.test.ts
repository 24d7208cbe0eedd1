import { once } from 'node:events'
import { createServer } from 'node:net'
import { describe, expect, it, onTestFinished } from 'vitest'
import { busyPort, runExample, startExample } from './start-example.js'

const start = async (example, port) => (await startExample(example, port)).curlUrl

/** Expands a range such as `[1-6]`, as curl does. */
function expandRange(url) {
  const [range, count] = /\[1-(\d+)\]/.exec(url)
  return Array.from({ length: Number(count) }, (_, index) => url.replace(range, index + 1))
}

async function statuses(urls, method = 'GET') {
  const responses = await Promise.all(urls.map((url) => fetch(url, { method })))
  return responses.map(({ status }) => status).sort()
}

async function occupyDefaultPort() {
  const server = createServer().listen(3000, '127.0.0.1')
  onTestFinished(() => server.close())
  await once(server, 'listening').catch((error) => {
    if (error.code !== 'EADDRINUSE') throw error
  })
}

describe.each([
  ['express', 'GET', '/books.csv', [200, 200, 503], { jobs: 6, news: 5 }],
  ['koa', 'GET', '/search?q=dam&q=weir', [200, 200, 429], { jobs: 3, news: 1 }],
  ['fastify', 'POST', '/password-reset', [202, 202, 429], { jobs: 3, news: 1 }],
])('the %s example', (example, method, path, expected, burst) => {
  it('prints a curl line that ends in a 429', async () => {
    const url = await start(example, '0')
    expect(await statuses(expandRange(url))).toEqual([200, 200, 200, 200, 200, 429])
  })

  it(`has a tighter limit on ${method} ${path}`, async () => {
    const url = new URL(path, await start(example, '0'))
    expect(await statuses([url, url, url], method)).toEqual(expected)
  })

  it('queues a burst of jobs', async () => {
    const url = new URL('/jobs', await start(example, '0'))
    const sentAt = Date.now()
    expect(await statuses(Array(burst.jobs).fill(url), 'POST')).toEqual(Array(burst.jobs).fill(200))
    // The last token is due after 500 ms or more. The margin is for the two clocks.
    expect(Date.now() - sentAt).toBeGreaterThan(450)
  })

  it('replays the news to a client that is over its limit', async () => {
    const url = new URL('/news', await start(example, '0'))
    let editions = 0
    let response
    // Tokens that come due on the way buy further editions.
    while (!(response = await fetch(url)).headers.has('cache-status'))
      expect(await response.json()).toEqual({ edition: ++editions })
    expect(editions).toBeGreaterThanOrEqual(burst.news)
    expect(response.headers.get('cache-status')).toBe('spillway;hit')
    expect(await response.json()).toEqual({ edition: editions })
  })

  it('limits a controller, apart from its skipped method', async () => {
    const base = await start(example, '0')
    const urls = ['/reports', '/reports/latest', '/reports'].map((path) => new URL(path, base))
    expect(await statuses(urls)).toEqual([200, 200, 429])
    expect(await (await fetch(new URL('/reports/count', base))).json()).toEqual({ count: 3 })
  })
})

describe.each(['hono', 'nest'])('the %s example', (example) => {
  const sendAll = (urls, method) => Array.fromAsync(urls, (url) => fetch(url, { method }))

  it('prints a curl line that ends in a 429', async () => {
    expect(await statuses(expandRange(await start(example, '0')))).toEqual([200, 200, 200, 200, 200, 429])
  })

  it('queues jobs, and replays the news', async () => {
    const base = await start(example, '0')
    const news = await Array.fromAsync({ length: 2 }, async () =>
      (await fetch(new URL('/news', base))).json(),
    )
    expect(news).toEqual([{ edition: 1 }, { edition: 1 }])
    const jobs = await sendAll(Array(2).fill(new URL('/jobs', base)), 'POST')
    expect(jobs.map(({ ok }) => ok)).toEqual([true, true])
  })

  it('counts only failed logins', async () => {
    const base = await start(example, '0')
    const urls = ['sluice', 'sluice', 'a', 'b', 'c'].map(
      (password) => new URL(`/login?password=${password}`, base),
    )
    expect((await sendAll(urls, 'POST')).map(({ ok, status }) => ok || status)).toEqual([
      true,
      true,
      401,
      401,
      429,
    ])
  })
})

it('moves the express example to a free port when the default one is busy', async () => {
  await occupyDefaultPort()
  const url = new URL('/', await start('express', undefined))
  expect(url.port).not.toBe('3000')
  expect(await (await fetch(url)).json()).toMatchObject({ remaining: 4 })
})

it('explains a PORT that the express example cannot use', async () => {
  const port = await busyPort()
  for (const [PORT, problem] of [
    [port, `Port ${port} is in use.`],
    ['http', 'PORT is "http", not a number from 0 to 65535.'],
  ]) {
    expect(runExample('express', { PORT })).toMatchObject({
      status: 1,
      stderr: `${problem} Set PORT to another port, or to 0 for any free one.\n`,
    })
  }
})

it.each(['fastify', 'hono', 'koa', 'nest', 'recipes'])(
  'says in one line why the %s example cannot listen',
  async (example) => {
    for (const [PORT, problem] of [
      [await busyPort(), /^.*address already in use.*\n$/],
      ['70000', /^.*65536.*\n$/],
    ]) {
      const { status, stderr } = runExample(example, { PORT, DATABASE: ':memory:', NO_COLOR: '1' })
      expect([status, stderr]).toEqual([1, expect.stringMatching(problem)])
    }
  },
)
