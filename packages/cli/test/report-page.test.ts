import { pathToFileURL } from 'node:url'
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest'
import { launchBrowser } from '../../../test/support/browser.js'
import { spillway, useFiles } from './fixtures.js'

const report = useFiles()('report.html', '')
/** New York's clocks went forward at 07:00 UTC on this day, and the log has 3, 4, ... 14 requests in its first twelve hours. */
const DAY = '2025-03-09'
const log = Array.from({ length: 12 }, (_, hour) =>
  Array(hour + 3).fill(
    JSON.stringify({ ip: '2001:db8:aaaa:bb00::1', ts: Date.parse(DAY) + hour * 3_600_000 }),
  ),
).flat()

let browser
beforeAll(async () => {
  await spillway(['replay', '--rate', '2/min', '--compare', '--html', report], log.join('\n'))
  browser = await launchBrowser()
}, 60_000)
afterAll(() => browser?.close())

async function open(options) {
  const page = await browser.newPage(options)
  onTestFinished(() => page.close())
  await page.goto(pathToFileURL(report).href)
  return page
}

it('states the peak of refusals, and draws each algorithm on a plot of its own', async () => {
  const page = await open()
  expect(await page.locator('section').first().innerText()).toContain(
    `Refusals peaked at 12 in the 5 minutes from ${DAY} 11:00:00 UTC.`,
  )
  const compared = page.locator('section', { hasText: 'by algorithm' })
  expect([await compared.locator('h3').count(), await compared.locator('canvas').count()]).toEqual([5, 5])
})

it("shows a bar's own figures and UTC time across its width, on a day when the viewer's clocks change", async () => {
  const page = await open({ timezoneId: 'America/New_York' })
  const plot = page.locator('[data-plot]').first()
  const { width } = await plot.locator('.u-over').boundingBox()
  const bars = 11 * 12 + 1
  for (const hour of [1, 2, 3, 6, 7, 11]) {
    for (const within of [0.25, 0.8]) {
      await plot.locator('.u-over').hover({ position: { x: ((hour * 12 + within) / bars) * width, y: 50 } })
      await expect
        .poll(() => plot.locator('.u-value').allTextContents())
        .toEqual([`${DAY} ${String(hour).padStart(2, '0')}:00:00`, '2', String(hour + 1)])
    }
  }
})

it('fits a phone, and follows its colour scheme', async () => {
  const page = await open({ viewport: { width: 390, height: 800 }, colorScheme: 'dark' })
  const edges = await page
    .locator('td, canvas')
    .evaluateAll((all) => all.map((each) => each.getBoundingClientRect().right))
  expect(Math.max(...edges)).toBeLessThan(390)
  const background = () =>
    page.locator('body').evaluate((body) => globalThis.getComputedStyle(body).backgroundColor)
  expect(await background()).toBe('rgb(14, 20, 27)')
  await page.emulateMedia({ colorScheme: 'light' })
  expect(await background()).toBe('rgb(245, 247, 249)')
})
