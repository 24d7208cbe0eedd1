import { gzipSync } from 'node:zlib'
import { expect, it } from 'vitest'
import {
  A,
  common,
  COUNTS,
  json,
  LIMIT,
  LINES,
  msAt,
  REQUESTS,
  spillway,
  twoDigits,
  useFiles,
} from './fixtures.js'

const file = useFiles()
const replay = (input, ...flags) => json(['replay', ...LIMIT, ...flags], input)
const asJson = (entry) => REQUESTS.map(([ip, second]) => JSON.stringify(entry(ip, msAt(second)))).join('\n')
const spelling = (...spellings) =>
  REQUESTS.map(([ip, second], n) => common([ip === A ? spellings[n % 2] : ip, second]))

it.each([
  ['Common Log Format', LINES.join('\n')],
  ['Combined', LINES.map((line) => `${line} "-" "curl/8 [x] \\"y\\""\n`).join('')],
  ['a virtual host first', LINES.map((line) => `example.com:443 ${line}`).join('\n')],
  ['CRLF', `${LINES.join('\r\n')}\r\n`],
  ['a byte-order mark', `\ufeff${LINES.join('\n')}`],
  ['blank lines', `\n${LINES.join('\n  \n\n')}\n\n`],
  ['lines out of order', LINES.toReversed().join('\n')],
  [
    'mixed time zones',
    LINES.with(4, `${A} - - [17/May/2025:04:35:09 -0530] "GET / HTTP/1.1" 200 1`).join('\n'),
  ],
  ['IPv6 within one network', spelling('2001:db8:0:1::1', '2001:DB8:0:2:0:0:0:2').join('\n')],
  ['mapped addresses', spelling(A, `::ffff:${A}`).join('\n')],
  ['nginx JSON', asJson((ip, ms) => ({ remote_addr: ip, time_iso8601: new Date(ms).toISOString() }))],
  ['Caddy', asJson((ip, ms) => ({ level: 'info', ts: ms / 1000, request: { remote_ip: ip, uri: '/' } }))],
  [
    'pino',
    asJson((ip, ms) => ({ level: 30, time: ms, req: { id: 1, remoteAddress: ip }, res: {}, msg: 'done' })),
  ],
])('reads %s', async (_, log) => {
  expect(await replay(log)).toMatchObject(COUNTS)
})

it('reads fields that the user names', async () => {
  const log = asJson((ip, ms) => ({ who: { id: ip }, when: ms }))
  expect(await replay(log, '--client-field', 'who.id', '--time-field', 'when')).toMatchObject(COUNTS)
  expect((await spillway(['replay', ...LIMIT], log)).err).toContain('--client-field')
})

it('merges plain and compressed files that are out of order', async () => {
  const later = file('access.log', LINES.slice(3).join('\n'))
  const earlier = file('access.log.1.gz', gzipSync(LINES.slice(0, 3).join('\n')))
  expect(await replay('', later, earlier)).toMatchObject(COUNTS)
})

it('reads lines that span the chunks of a large file', async () => {
  const lines = Array.from({ length: 5000 }, (_, n) =>
    common([`10.0.${n >> 8}.${n & 255}`, twoDigits(n % 60)]),
  )
  expect(await replay('', file('large.log', lines.join('\r\n')))).toMatchObject({
    allowed: 5000,
    clients: 5000,
  })
})

it('counts unreadable lines, and shows the first with its number', async () => {
  const log = [LINES[0], 'cut off', ...LINES.slice(1), LINES[0].replace('17/May', '32/May')].join('\n')
  expect(await replay(log)).toMatchObject(COUNTS)
  const { out } = await spillway(['replay', ...LIMIT], log)
  expect(out).toMatch(/\b2 .*unreadable|unreadable.* 2\b/i)
  expect(out).toMatch(/Line 2 of standard input.*\n {2}cut off/)
})

it.each([
  ['an empty file', () => file('empty.log', ''), /no readable line[^]*Expected/],
  ['a file that is no log', () => file('notes.txt', 'hello\n'), /Line 1[^]*Common or Combined/],
  ['a JSON array', () => file('array.json', `[\n  {\n    "ip": "${A}"\n  }\n]`), /starts a JSON array/],
  ['a broken archive', () => file('broken.gz', 'hello'), /Cannot read .*broken\.gz/],
  ['a missing file', () => 'no-such.log', /Cannot read no-such\.log/],
])('explains %s', async (_, path, message) => {
  expect(await spillway(['replay', ...LIMIT, path()])).toEqual({
    code: 1,
    out: '',
    err: expect.stringMatching(message),
  })
})
