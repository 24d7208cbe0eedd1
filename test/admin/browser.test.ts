import { createServer } from 'node:http'
import { createAdmin, dashboard } from '@spillway/admin'
import { memoryStore } from '@spillway/core'
import { rateLimit } from '@spillway/express'
import cors from 'cors'
import express from 'express'
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest'
import { redis } from '../support/backends.js'
import { launchBrowser } from '../support/browser.js'
import * as library from '../support/library.js'
import { asUser, userOf } from '../support/options.js'
import { listen } from '../support/serve.js'
import { captureWarnings } from '../support/warnings.js'
import { MOUNTS, PATH } from './mounts.js'
import { expectPolledValue } from '../support/wait.js'

const PHONE = { viewport: { width: 390, height: 700 }, hasTouch: true }
const MARKUP = '<img src=x onerror="document.title=1"></b>'

let browser
beforeAll(async () => void (browser = await launchBrowser()), 60_000)
afterAll(() => browser?.close())

/** An API with a noisy client, and its dashboard on a server of its own. */
async function start({ mount = MOUNTS['Express 5'], store = memoryStore(), ...options } = {}) {
  const limits = [
    { name: 'burst', rate: '5/day', algorithm: 'fixed-window' },
    { name: 'monthly', rate: '100/month', anchor: () => '2026-01-15' },
  ]
  const limit = rateLimit({ name: 'api', key: userOf, limits, store })
  limit.on('storeError', () => {})
  const admin = createAdmin(limit)
  onTestFinished(() => admin.close())
  const changes = []
  admin.on('change', ({ action }, request) => changes.push(request && action))
  const api = await listen(createServer(express().use(limit, (_, response) => response.end())))
  for (const user of ['quiet', ...Array(8).fill('noisy')]) await api.send(asUser(user))
  const server = await mount(dashboard([admin], { authorize: () => true, readOnly: false, ...options }))
  const site = await listen(server)
  return { admin, changes, server, site, url: site.url + PATH, as: (user) => api.send(asUser(user)) }
}

async function open(url, options) {
  const page = await browser.newPage(options)
  onTestFinished(() => page.close())
  const [errors, hosts] = [[], new Set()]
  page.on('pageerror', ({ message }) => errors.push(message))
  page.on('console', (message) => message.type() === 'error' && errors.push(message.text()))
  page.on('request', (request) => hosts.add(new URL(request.url()).origin))
  await page.goto(url)
  const dialog = page.getByRole('dialog')
  const press = (name, within = page) =>
    within.getByRole('button', { name, exact: typeof name === 'string' }).click()
  async function confirm(verb, fields = {}) {
    for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label).fill(value)
    await press(verb, dialog)
    await dialog.waitFor({ state: 'hidden' })
  }
  return { page, dialog, press, confirm, errors, hosts }
}

describe.each(Object.entries(MOUNTS))('on %s', (_, mount) => {
  it('shows the noisy client first on a phone, and blocks it in two taps', async () => {
    const { url, site, as, changes } = await start({ mount })
    const { page, press, confirm, errors, hosts } = await open(`${url}?from=pager`, PHONE)
    const first = page.locator('#keys tr').first()
    await expectPolledValue(() => first.innerText()).toMatch(/noisy\s+5\s+3\s+Block/)
    expect((await first.boundingBox()).y).toBeLessThan(400)
    await press('Block noisy')
    await confirm('Block')
    expect((await as('noisy')).body.detail).toBe('This client is blocked.')
    await expectPolledValue(() => first.innerText()).toContain('Blocked')
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(390)
    expect([errors, [...hosts], changes]).toEqual([[], [site.url], ['block']])
  })

  it.each([
    [403, async () => undefined],
    [500, () => Promise.reject(undefined)],
    [500, () => JSON.parse('{')],
  ])(
    'answers %i to the page, its files and its data when authorize says no or fails',
    async (status, authorize) => {
      captureWarnings()
      const { url, site, admin } = await start({ mount, authorize })
      const question = { 'x-spillway': JSON.stringify({ ask: 'block', limit: '["burst",null]', key: 'a' }) }
      const page = await browser.newPage()
      onTestFinished(() => page.close())
      const [response] = await Promise.all([page.waitForResponse(url), page.goto(url).catch(() => {})])
      expect(response.status()).toBe(status)
      await site.send({ path: `${PATH}?asset=script` }).expect(status)
      await site.send({ method: 'POST', path: PATH, headers: question }).expect(status)
      expect(await admin.overrides()).toEqual([])
    },
  )
})

it('overrides, grants, resets, blocks a range and lifts, and asks before each', async () => {
  const { url, as, changes } = await start()
  const { page, dialog, press, confirm } = await open(`${url}/`)
  const policy = async (user) => (await as(user)).headers['ratelimit-policy']
  await press('noisy')
  await expectPolledValue(() => page.locator('#standing').innerText()).toContain('0 of 5 left')
  await press('Reset')
  await press('Cancel', dialog)
  await as('noisy').expect(429)
  await press('Reset')
  await confirm('Reset')
  await as('noisy').expect(200)

  await press('Change its limit')
  await dialog.getByLabel('Rate').fill('50')
  await press('Change', dialog)
  await expectPolledValue(() => dialog.getByRole('alert').innerText()).toContain('has no period')
  await confirm('Change', { Rate: ' 50 per day ' })
  await press('Change for all')
  await confirm('Change', { Rate: '9/day' })
  await press(/^monthly/)
  await page.getByText('monthly, last 5 minutes').first().waitFor()
  await page.getByLabel('Key or address').fill('quiet ')
  await press('Look up')
  await press('Grant more')
  await confirm('Grant', { 'How many more': '25' })
  expect([await policy('noisy'), await policy('quiet')]).toEqual([
    expect.stringMatching(/q=50;.*q=100;/),
    expect.stringMatching(/q=9;.*q=125;/),
  ])

  await press('Reset')
  await confirm('Reset', { 'The date': '2026-01-15' })
  expect((await as('quiet')).headers.ratelimit).toContain('"monthly";a=124')

  await press('Block a range')
  await confirm('Block', { 'Address or range': '127.0.0.0/8' })
  await as('quiet').expect(429)
  await press(/^Lift: 127/)
  await confirm('Lift')
  await as('quiet').expect(200)
  expect(changes).toEqual(['reset', 'override', 'overrideAll', 'grant', 'reset', 'block', 'lift'])
})

it('works by keyboard, and keeps the focus while it refreshes', async () => {
  const { url, as } = await start()
  const { page, dialog } = await open(url)
  const focused = () => page.evaluate('document.activeElement.ariaLabel')
  await page.getByText('quiet', { exact: true }).waitFor()
  for (let tabs = 0; tabs < 12 && (await focused()) !== 'Block quiet'; tabs++)
    await page.keyboard.press('Tab')
  for (let count = 0; count < 9; count++) await as('quiet')
  await expectPolledValue(() => page.locator('#keys tr').first().innerText()).toContain('quiet')
  for (const key of ['Enter', 'Tab', 'Enter']) await page.keyboard.press(key)
  await dialog.waitFor({ state: 'hidden' })
  expect((await as('quiet')).body.detail).toBe('This client is blocked.')
})

it('shows keys and notes as text', async () => {
  const { url, as } = await start()
  await as(MARKUP)
  const { page, press, confirm, errors } = await open(url, PHONE)
  await press(`Block ${MARKUP}`)
  await confirm('Block', { Note: `${MARKUP}!` })
  await press(MARKUP)
  await page.locator('#standing').getByText(`${MARKUP}!`).waitFor()
  expect([await page.locator('img').count(), await page.title(), errors]).toEqual([0, 'Rate limits', []])
})

it('is read-only by default', async () => {
  const { url, site } = await start({ readOnly: undefined })
  const { page } = await open(url)
  await page.getByText('noisy').waitFor()
  expect(await page.getByRole('button', { name: /Block|Change/ }).count()).toBe(0)
  await site
    .send({ method: 'POST', path: PATH, headers: { 'x-spillway': '{"ask":"lift","id":"a"}' } })
    .expect(403)
})

it('refuses another origin, even where the app allows all', async () => {
  const mount = (board) => createServer(express().use(cors(), board))
  const { url, site, admin } = await start({ mount })
  const other = await listen(createServer((_, response) => response.end('Another site')))
  const headers = { 'x-spillway': JSON.stringify({ ask: 'block', limit: '["burst",null]', key: 'a' }) }
  const post = ([to, headers]) => fetch(to, { method: 'POST', headers }).then(({ status }) => status)
  expect(await (await open(other.url)).page.evaluate(post, [url, headers])).toBe(403)
  await site.send({ method: 'POST', headers: { ...headers, origin: other.url } }).expect(403)
  expect(await admin.overrides()).toEqual([])
  await site.send({ method: 'POST', headers: { ...headers, origin: site.url } }).expect(200)
})

it('has a light and a dark theme', async () => {
  const { url } = await start()
  const background = async (colorScheme) =>
    (await open(url, { colorScheme })).page.evaluate('getComputedStyle(document.body).backgroundColor')
  expect([await background('light'), await background('dark')]).toEqual([
    'rgb(244, 246, 248)',
    'rgb(17, 21, 26)',
  ])
})

it('says whose figures it shows, when the store is down, and when they are stale', async () => {
  const server = await redis.start()
  const client = redis.connect(server.port)
  onTestFinished(() => (client.disconnect(), server.stop()))
  const app = await start({ store: redis.store(library, client) })
  const { page, dialog, press } = await open(app.url)
  const text = () => page.locator('body').innerText()
  await expectPolledValue(text).toContain('Whole fleet: 1 process')
  await server.stop()
  await expectPolledValue(text).toMatch(/The store is down[^]*This process only[^]*noisy/)
  await press('Block noisy')
  await press('Block', dialog)
  await expectPolledValue(() => dialog.getByRole('alert').innerText()).toContain('cannot use store')
  app.server.removeAllListeners('request').on('request', (request) => request.destroy())
  await expectPolledValue(text).toContain('These figures are stale')
})

it('needs authorize', () => {
  const admin = createAdmin(rateLimit())
  expect(() => dashboard([admin])).toThrow('authorize')
  expect(() => dashboard([rateLimit()], { authorize: () => true })).toThrow('createAdmin')
})
