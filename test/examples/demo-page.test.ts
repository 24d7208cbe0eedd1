import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest'
import { launchBrowser } from '../support/browser.js'
import { startExample } from './start-example.js'
import { expectPolledValue } from '../support/wait.js'

/** Chromium logs every 429 by itself. Refusals are what the page is for. */
const REFUSAL_NOTICE = /^Failed to load resource: .* status of 429 /

let browser
beforeAll(async () => void (browser = await launchBrowser()), 60_000)
afterAll(() => browser?.close())

/** Opens the page of a fresh server, and records what the browser asks for and complains of. */
async function openPage(options) {
  const server = await startExample('express', '0')
  const page = await browser.newPage(options)
  onTestFinished(() => page.close())
  const [requests, responses, errors] = [[], [], []]
  page.on('request', (request) => requests.push(new URL(request.url())))
  page.on('response', (response) => responses.push(response))
  page.on('pageerror', (error) => errors.push(error.message))
  page.on('console', (message) => {
    if (message.type() === 'error' && !REFUSAL_NOTICE.test(message.text())) errors.push(message.text())
  })
  await page.goto(server.pageUrl)
  await page.getByText('of 5 tokens').first().waitFor()
  return { ...server, page, requests, responses, errors }
}

function panelOf(page, name) {
  const region = page.getByRole('region', { name })
  const rows = (outcome) => region.locator(`[data-outcome=${outcome}]`)
  return {
    region,
    rows,
    button: (name) => region.getByRole('button', { name }),
    tokens: async () => Number(await region.getByRole('meter').getAttribute('aria-valuenow')),
    waterHeight: async () => (await region.locator('.water').boundingBox()).height,
    settled: () => expectPolledValue(() => rows('pending').count()).toBe(0),
  }
}

describe('the page of the Express example', () => {
  it.each([
    ['Reject', '/books', 'rejected', /429\s+rejected\s+retry in 1 s[^]*Retry-After: 1/],
    ['Queue', '/jobs', 'queued', /200\s+queued\s+waited [\d.]+ m?s[^]*RateLimit: "jobs";a=/],
    ['Cache', '/news', 'cached', /200\s+cached\s+edition \d[^]*Cache-Status: spillway;hit/],
  ])('shows what %s does with a burst', async (name, path, outcome, text) => {
    const { page, pageUrl, requests, responses, errors } = await openPage()
    const panel = panelOf(page, name)
    await panel.button('Burst of 10').click()
    await panel.settled()

    const received = responses.filter((response) => response.url().endsWith(path))
    const shown = await panel.region.locator('.status').allTextContents()
    expect(shown).toHaveLength(10)
    expect(shown.map(Number).sort()).toEqual(received.map((response) => response.status()).sort())
    const count = await panel.rows(outcome).count()
    expect(await panel.region.getByRole('status').innerText()).toContain(`${count} ${outcome}`)

    const row = panel.rows(outcome).first()
    await row.locator('summary').press('Enter')
    expect(await row.innerText()).toMatch(text)

    expect(new Set(requests.map(({ origin }) => origin))).toEqual(new Set([new URL(pageUrl).origin]))
    expect(errors).toEqual([])
  })

  it('replays the latest edition in the Cache panel, on every connection of the browser', async () => {
    const { page } = await openPage()
    const [reject, cache] = [panelOf(page, 'Reject'), panelOf(page, 'Cache')]
    const getEditions = async (outcome) =>
      (await cache.rows(outcome).allTextContents()).map((text) => Number(/"edition": (\d+)/.exec(text)[1]))
    // Each connection first carries another URL.
    await reject.button('Burst of 10').click()
    await reject.settled()
    await cache.button('Burst of 10').click()
    await cache.settled()

    const [allowed, cached] = [await getEditions('allowed'), await getEditions('cached')]
    expect(allowed.length + cached.length).toBe(10)
    expect(allowed.toSorted((a, b) => a - b)).toEqual(allowed.map((_, index) => index + 1))
    // A token that refills during the burst adds an edition after the fifth.
    expect(Math.min(...cached)).toBeGreaterThanOrEqual(5)
    expect(Math.max(...cached)).toBeLessThanOrEqual(allowed.length)
  })

  it('shows a bucket drained by requests from elsewhere, and then refilled', async () => {
    const { page, pageUrl } = await openPage()
    const [reject, cache] = [panelOf(page, 'Reject'), panelOf(page, 'Cache')]
    await Promise.all(Array.from({ length: 5 }, () => fetch(new URL('/books', pageUrl))))
    await expectPolledValue(reject.tokens).toBeLessThan(4)
    await expectPolledValue(
      async () => (await cache.waterHeight()) - (await reject.waterHeight()),
    ).toBeGreaterThan(10)
    expect(await cache.tokens()).toBe(5)
    await expectPolledValue(reject.tokens).toBe(5)
  })

  it('still reads the buckets while bursts wait in line', async () => {
    const { page } = await openPage()
    const queue = panelOf(page, 'Queue')
    await queue.button('Burst of 10').dblclick()
    await expectPolledValue(() => queue.region.innerText()).toMatch(/[1-3] waiting in line/)
  })

  it('shows how a light tenant fares beside a heavy one', async () => {
    const { page, errors } = await openPage()
    await page.getByRole('button', { name: 'Run both' }).click()
    const lightJobs = async (name) =>
      parseInt(await page.getByRole('row', { name }).getByRole('cell').last().innerText())
    await expectPolledValue(() => lightJobs('In turns')).toBeGreaterThan(10)
    expect(await lightJobs('As they come')).toBeLessThan(6)
    expect(errors).toEqual([])
  })

  it('streams until it is told to stop', async () => {
    const { page } = await openPage()
    await page.clock.install()
    const panel = panelOf(page, 'Reject')
    const sent = () => panel.region.getByRole('listitem').count()
    await panel.button('Stream').press('Space')
    expect(await panel.button('Stream').getAttribute('aria-pressed')).toBe('true')
    await page.clock.runFor(5000)
    await panel.button('Stream').press('Space')
    const total = await sent()
    expect(total).toBeGreaterThan(10)
    await page.clock.runFor(5000)
    expect(await sent()).toBe(total)
  })

  it('spends no token by being loaded and watched', async () => {
    const { page, pageUrl, responses } = await openPage()
    await page.reload()
    await expectPolledValue(
      () => responses.filter((response) => response.url().endsWith('/buckets')).length,
    ).toBeGreaterThan(10)
    expect(responses.filter((response) => 'ratelimit' in response.headers())).toEqual([])
    for (const path of ['/', '/books', '/news'])
      expect((await fetch(new URL(path, pageUrl))).headers.get('ratelimit')).toContain(';a=4;')
  })

  it('says so when the server has gone', async () => {
    const { page, stop } = await openPage()
    stop()
    await expectPolledValue(() => page.getByRole('alert').innerText()).toContain('does not answer')
    const panel = panelOf(page, 'Reject')
    await panel.button('Send 1').click()
    await expectPolledValue(() => panel.rows('failed').count()).toBe(1)
  })

  it('warns within sight when the server hangs, until it answers again', async () => {
    const { page } = await openPage({ viewport: { width: 390, height: 700 } })
    await page.locator('footer').scrollIntoViewIfNeeded()
    await page.route('**/buckets', () => {})
    const warning = page.locator('#connection')
    await expectPolledValue(() => warning.innerText()).toContain('does not answer')
    const { y, height } = await warning.boundingBox()
    expect(y).toBeGreaterThanOrEqual(0)
    expect(y + height).toBeLessThan(700)
    await page.unroute('**/buckets')
    await expectPolledValue(() => warning.innerText()).toBe('')
  })

  it('shows the requests of the curl line', async () => {
    const { page, curlUrl } = await openPage()
    await Promise.all(Array.from({ length: 6 }, () => fetch(curlUrl)))
    await expectPolledValue(panelOf(page, 'Reject').tokens).toBeLessThan(4)
  })

  it('fits a phone, and follows its colour scheme', async () => {
    const { page } = await openPage({ viewport: { width: 360, height: 700 }, colorScheme: 'dark' })
    const body = page.locator('body')
    const background = () => body.evaluate((element) => globalThis.getComputedStyle(element).backgroundColor)
    expect(await body.evaluate((element) => element.scrollWidth)).toBe(360)
    const dark = await background()
    await page.emulateMedia({ colorScheme: 'light' })
    expect(await background()).not.toBe(dark)
  })
})
