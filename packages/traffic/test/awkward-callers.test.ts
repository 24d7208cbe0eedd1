import { createReadStream } from 'node:fs'
import { createLimiter } from '@spillway/core'
import { describe, expect, it, vi } from 'vitest'
import { limitedFetch, pace } from '../src/index.js'

const URL_TEXT = 'http://127.0.0.1/'

async function collect(iterable) {
  const items = []
  for await (const item of iterable) items.push(item)
  return items
}

describe('limitedFetch', () => {
  it('sends each call as it was when it was made', async () => {
    const echo = async (url, { headers, body }) =>
      new Response(`${url.search} ${headers.get('page')} ${body[0]}`)
    const polite = limitedFetch({ fetch: echo })
    const [url, init] = [new URL(URL_TEXT), { method: 'PUT', headers: {}, body: new Uint8Array(1) }]
    const calls = [1, 2].map((page) => {
      url.search = `p=${(init.headers.page = init.body[0] = page)}`
      return polite(url, init).then((response) => response.text())
    })
    expect(await Promise.all(calls)).toEqual(['?p=1 1 1', '?p=2 2 2'])
  })

  it('takes what fetch takes as options: a Request, inherited ones, or null', async () => {
    const echo = async (input, init) => {
      const request = new Request(input, init)
      return new Response(`${request.method} ${request.redirect} ${await request.text()}`)
    }
    const polite = limitedFetch({ fetch: echo })
    const inits = [
      new Request(URL_TEXT, { method: 'DELETE', redirect: 'manual' }),
      new Request(URL_TEXT, { method: 'POST', body: 'x' }),
      Object.create({ method: 'PUT' }),
      null,
    ]
    const sent = await Promise.all(inits.map(async (init) => (await polite(URL_TEXT, init)).text()))
    expect(sent).toEqual(['DELETE manual ', 'POST follow x', 'PUT follow ', 'GET follow '])
  })

  it("sends nothing from a given limiter's line after close", async () => {
    const fetch = vi.fn(async () => new Response())
    const limiter = createLimiter({ rate: '1/min' })
    const polite = limitedFetch({ limiter, fetch })
    await polite(URL_TEXT)
    const waiting = expect(polite(URL_TEXT)).rejects.toMatchObject({ name: 'AbortError' })
    await vi.waitFor(() => expect(limiter.stats().waiting).toBe(1))
    await polite.close()
    await waiting
    expect(fetch).toHaveBeenCalledOnce()
  })

  it('stops spacing requests once the server stops asking', async () => {
    const responses = [new Response('', { headers: { RateLimit: '"d";r=2;t=999999' } })]
    const polite = limitedFetch({ maxWait: '1s', fetch: async () => responses.pop() ?? new Response() })
    for (let call = 0; call < 5; call++) expect((await polite(URL_TEXT)).status).toBe(200)
  })
})

describe('pace', () => {
  it('throws the error of a stream that fails during the first wait', async () => {
    const limiter = createLimiter({ rate: '1/min', initial: 0 })
    await expect(collect(pace(createReadStream('no-such-file'), limiter))).rejects.toMatchObject({
      code: 'ENOENT',
    })
    expect(limiter.stats().waiting).toBe(0)
  })

  it('cancels an idle web stream on abort', async () => {
    const cancel = vi.fn()
    const paced = pace(new ReadableStream({ cancel }), createLimiter(), { signal: AbortSignal.timeout(20) })
    await expect(collect(paced)).rejects.toMatchObject({ name: 'TimeoutError' })
    expect(cancel).toHaveBeenCalledOnce()
  })

  it("awaits a synchronous source's promises, as for await does", async () => {
    expect(await collect(pace([Promise.resolve(1), 2], createLimiter()))).toEqual([1, 2])
  })
})
