// Date writes the times.
import { Readable } from 'node:stream'
import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { InputError } from '../../packages/cli/src/input-error.js'
import { readCommonLine, readUsualLine } from '../../packages/cli/src/log/common-format.js'
import { forEachLine } from '../../packages/cli/src/log/lines.js'
import { readLog } from '../../packages/cli/src/log/read-log.js'
import { readCommonTime, readTime } from '../../packages/cli/src/log/timestamp.js'
import { anything, fuzz, joined, mutated, oneOf, whole } from './fuzzing.js'

const isTime = (ms: number) => Number.isInteger(ms) && ms > Date.UTC(1973, 0) && ms < Date.UTC(2224, 0)

const moment = fc
  .tuple(whole(1.1e8, 7.9e9), fc.nat(999), whole(-48, 56))
  .map(([seconds, millis, quarters]) => {
    const ms = seconds * 1000 + millis
    const local = new Date(ms + quarters * 900_000)
    const zone =
      (quarters < 0 ? '-' : '+') + new Date(Math.abs(quarters) * 900_000).toISOString().slice(11, 16)
    const [, day, month, year, clock] = local.toUTCString().split(' ')
    return {
      ms,
      wholeMs: seconds * 1000,
      common: `${day}/${month}/${year}:${clock} ${zone.replace(':', '')}`,
      exact: [
        local.toISOString().replace('Z', zone),
        new Date(ms).toISOString(),
        ms / 1000,
        ms,
        `${ms}000`,
        `${ms}000000`,
      ],
    }
  })

fuzz('every form of a time gives that time', moment, ({ ms, wholeMs, common, exact }) => {
  expect(exact.map(readTime)).toEqual(exact.map(() => ms))
  expect([readTime(common), readCommonTime(`[${common}]`, 1)]).toEqual([wholeMs, wholeMs])
})

const timeText = fc.tuple(moment, fc.nat(6)).map(([{ exact, common }, form]) => String(exact[form] ?? common))

fuzz(
  'any time is a whole, plausible one, or NaN',
  fc.oneof(mutated(timeText, 'Z', '60'), anything),
  (input) => {
    const ms = readTime(input)
    expect(Number.isNaN(ms) || isTime(ms)).toBe(true)
  },
)

const digits = (most: number) => fc.nat(most).map((value) => String(value).padStart(2, '0'))

fuzz(
  'a day is read only if the calendar has it',
  joined(whole(1974, 2222), '-', digits(14), '-', digits(33)),
  (day) => {
    const date = new Date(`${day}T00:00:00Z`)
    expect(readTime(`${day} 00:00:00`)).toBe(date.toJSON()?.startsWith(day) ? date.getTime() : NaN)
  },
)

test.each(['0x5f000000', '0o13700000000'])('an epoch number is decimal: %s', (text) => {
  expect(readTime(text)).toBeNaN()
})

const client = fc.oneof(fc.ipV4(), oneOf('host.example', 'user-7'))
const request = fc.tuple(client, moment, fc.nat(4)).map(([ip, { ms, wholeMs, common, exact }, form]) => {
  const line = [
    `${ip} - - [${common}] "GET /a?b HTTP/1.1" 200 5`,
    `${ip} - ann [${common}] "GET /a HTTP/1.1" 200 5 "-" "Agent [x] \\"y\\""`,
    `site:80 ${ip} - ann lee [${common}] "GET /a HTTP/2" 200 5`,
    JSON.stringify({ remote_addr: ip, time: exact[0], request: 'GET /a HTTP/1.1' }),
    JSON.stringify({ ts: exact[2], request: { client_ip: ip, method: 'GET', uri: '/a?b' } }),
  ][form]!
  return { ip, time: form < 3 ? wholeMs : ms, line }
})
const nearLine = mutated(
  request.map(({ line }) => line),
  ' - ',
  ' [',
  '] "',
  'null',
  '{}',
).map((line) => line.replace(/[\r\n]/g, ''))

function inChunks<Text extends string | Buffer>(text: Text, size: number): Readable {
  const starts = Array.from({ length: Math.ceil(text.length / size) }, (_, index) => index * size)
  return Readable.from(starts.map((start) => text.slice(start, start + size)))
}
const read = (lines: string[], size: number, keepTargets: boolean) =>
  readLog([inChunks(Buffer.from(lines.join('\n')), size)], { keepTargets })

fuzz(
  'a log gives its requests in time order',
  fc.tuple(fc.array(request, { minLength: 1 }), whole(50, 999), fc.boolean()),
  async ([requests, size, keepTargets]) => {
    const log = await read(
      requests.map(({ line }) => line),
      size,
      keepTargets,
    )
    expect([...log.times].map((time, at) => [time, log.clientNames[log.clients[at]!]])).toEqual(
      requests.toSorted((a, b) => a.time - b.time).map(({ time, ip }) => [time, ip]),
    )
    expect(log.targetNames).toEqual(keepTargets ? ['GET /a'] : [])
  },
)

fuzz(
  'any line is a request, or is counted as something else',
  fc.tuple(fc.array(nearLine, { maxLength: 4 }), whole(50, 999), fc.boolean()),
  async ([lines, size, keepTargets]) => {
    const log = await read(lines, size, keepTargets).catch((error: Error) => error)
    if (log instanceof Error)
      return expect([log instanceof InputError, log.message]).toEqual([
        true,
        expect.stringMatching(/^There is no readable line/),
      ])
    expect(log.times.length + log.lines.unreadable + log.lines.otherMessages).toBe(
      lines.filter((line) => line.trim()).length,
    )
    expect(log.times.every(isTime)).toBe(true)
  },
)

fuzz('the quick reader of a line agrees with the general one', nearLine, (line) => {
  const found: unknown[] = []
  const sink = { keepsTargets: false, add: (time: number, name: string) => void found.push([time, name]) }
  fc.pre(readUsualLine(line, 0, sink))
  expect(readCommonLine(line, sink)).toBe('request')
  expect(found[0]).toEqual(found[1])
})

async function linesOf(chunks: Readable): Promise<string[]> {
  const lines: string[] = []
  await forEachLine(chunks, (text, start, end) => lines.push(text.slice(start, end)))
  return lines
}

fuzz(
  'lines are the same however they arrive',
  fc.tuple(fc.string({ unit: oneOf('a', 'b', '\r', '\n'), maxLength: 20 }), whole(1, 6)),
  async ([text, size]) => {
    const expected = text.split(/\r\n|\r|\n/).filter((line, at, all) => line !== '' || at < all.length - 1)
    expect(await linesOf(inChunks(text, size))).toEqual(expected)
  },
)

test('a line that is cut keeps its start and its end of line', async () => {
  const long = 'a'.repeat(2 ** 20)
  const lines = await linesOf(Readable.from([long, 'b', 'c\r', 'next\r']))
  expect(lines.map((line) => line.replace(long, 'long'))).toEqual(['long', 'next'])
})

test('very long names are kept whole, and told apart', async () => {
  const names = ['a', 'b', 'a'].map((last) => 'x'.repeat(20_000) + last)
  const log = await read(
    names.map((ip) => JSON.stringify({ ip, ts: 1.7e9 })),
    9999,
    false,
  )
  expect([[...log.clients], log.clientNames]).toEqual([[0, 1, 0], names.slice(0, 2)])
})

test.each([true, false])(
  'a user that is only white space is unreadable, with keepTargets %s',
  async (keeps) => {
    const lines = ['-', '\t'].map((user) => `a - ${user} [17/May/2025:10:05:03 +0000] "GET /"`)
    expect((await read(lines, 999, keeps)).lines.unreadable).toBe(1)
  },
)
