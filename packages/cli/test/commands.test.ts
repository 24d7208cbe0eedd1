import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { A, B, common, COUNTS, json, LIMIT, LINES, msAt, spillway, useFiles } from './fixtures.js'

const file = useFiles()
const log = LINES.join('\n')

describe('replay', () => {
  it('runs as the built command', () => {
    const command = [join(import.meta.dirname, '../bin/spillway.js'), 'replay', ...LIMIT]
    const text = execFileSync(process.execPath, command, { input: log, encoding: 'utf8' })
    expect(text).toMatch(/Allowed +4 [^]*Refused +2 [^]*Peak admitted burst +2 [^]*203\.0\.113\.7 +5 +2/)
  })

  it('names the clients refused most and the peak burst', async () => {
    expect(await json(['replay', ...LIMIT], log)).toMatchObject({
      ...COUNTS,
      mostRefused: [{ client: A, requests: 5, refused: 2 }],
      peakBurst: { requests: 2, client: A },
    })
  })

  it('compares the five algorithms', async () => {
    const { algorithms } = await json(['replay', ...LIMIT, '--compare'], log)
    expect(Object.fromEntries(algorithms.map(({ algorithm, refused }) => [algorithm, refused]))).toEqual({
      'token-bucket': 2,
      'leaky-bucket': 3,
      stepped: 3,
      'fixed-window': 0,
      'sliding-window': 0,
    })
  })

  it('loads a module of limits whose functions read the request', async () => {
    const config = file(
      'limits.mjs',
      `export default { cost: ({ method }) => (method === 'POST' ? 2 : 1), limits: [{ name: 'all', key: 'global', rate: '3/h' }] }`,
    )
    const requests = [common([A, 0], 'POST /a'), common([B, 1], 'POST /b'), common([B, 2])].join('\n')
    expect(await json(['replay', '--config', config], requests)).toMatchObject({
      allowed: 2,
      refusedByLimit: { all: 1 },
    })
  })

  it('leaves out the options that only a server has a use for, with a note', async () => {
    const config = file(
      'app.mjs',
      `export default { rate: '6/min', capacity: 2, headers: false, message: 'Slow down', address: () => '' }`,
    )
    const { out, err } = await spillway(['replay', '--config', config, '--json'], log)
    expect(err).toContain('leaves out these options: address, headers, message.')
    expect(JSON.parse(out)).toMatchObject(COUNTS)
  })

  it("lists a config's limits and their refusals, even one named default", async () => {
    const limits = [
      { name: 'default', rate: '6/min', capacity: 2 },
      { name: 'all', key: 'global', rate: '9/h' },
    ]
    const report = file('limits.html', '')
    const { out } = await spillway(
      ['replay', '--config', file('named.json', JSON.stringify(limits)), '--html', report],
      log,
    )
    expect(out).toMatch(/Refusals by limit[^]*default +2/)
    for (const text of [out, readFileSync(report, 'utf8')])
      expect(text).toMatch(/default: rate 6\/min, capacity 2[^]*all: key global, rate 9\/h/)
  })

  it('keeps text from a log as text, on the terminal and in the report', async () => {
    const line = JSON.stringify({ ip: '</script><img src=x>\u001b[2J', time: msAt(0) })
    const report = file('report.html', '')
    const { out } = await spillway(
      ['replay', '--rate', '1/h', '--html', report],
      `${line}\n${line}\n<b>\u001b[1m`,
    )
    expect(out).toContain('\\u001b[2J')
    expect(out).not.toContain('\u001b')
    const html = readFileSync(report, 'utf8')
    expect(html).toContain('&#60;img src=x&#62;')
    expect(html).toContain('data-plot')
    expect(html).not.toMatch(/<img|<b>\\|<(script|link)[^>]+(src|href)=/)
  })

  it('replays a calendar limit in its zone, and leaves it alone in a comparison', async () => {
    const log = [0, 1, 2, 3].map((second) => common([A, second])).join('\n')
    const args = [
      'replay',
      '--rate',
      '1/month',
      '--time-zone',
      'Asia/Tokyo',
      '--anchor',
      '2025-01-17T19:05:02',
    ]
    const { allowed, algorithms } = await json([...args, '--compare'], log)
    expect([allowed, ...algorithms.map((each) => each.allowed)]).toEqual(Array(6).fill(2))
  })

  it('shows progress only on a terminal', async () => {
    const args = ['replay', ...LIMIT, file('access.log', log)]
    expect((await spillway(args)).err).toBe('')
    expect((await spillway(args, '', { isTTY: true })).err).toContain('Reading')
  })

  it.each([
    [[], /--rate/],
    [['--rate', '1,000/min'], /ambiguous/],
    ...['access.log', 'access.log-20250517', 'access_log', 'limits.mjs'].map((name) => [
      [...LIMIT, '--html', name],
      /overwrite/,
    ]),
    [['--config', 'no-such.mjs'], /no such file/],
  ])('refuses %j', async (flags, message) => {
    expect(await spillway(['replay', ...flags], log)).toMatchObject({
      code: 1,
      err: expect.stringMatching(message),
    })
  })
})

describe('tune', () => {
  it('suggests limits that a replay shows to meet the goal', async () => {
    const { suggestions } = await json(['tune', '--refuse-at-most', '20%'], log)
    expect(suggestions.length).toBeGreaterThan(1)
    for (const { rate, capacity, option } of suggestions) {
      expect(option).toBe(`rateLimit({ rate: '${rate}', capacity: ${capacity} })`)
      const { refused } = await json(['replay', '--rate', rate, '--capacity', String(capacity)], log)
      expect(refused).toBeLessThanOrEqual(1)
    }
  })

  it('refuses a goal that could be a share or a percentage', async () => {
    expect(await spillway(['tune', '--refuse-at-most', '0.5'], log)).toMatchObject({
      code: 1,
      err: expect.stringContaining('0.5%'),
    })
  })
})
