// Input that would make a careless parser backtrack or rescan. Each case is `{ name, sizes, prepare }`, and
// `prepare(size)` returns a function that parses about that many characters.
import { Readable } from 'node:stream'

const SIZES = [200, 2000, 20_000, 200_000]
const TIME = '17/May/2025:10:05:03 +0000'

/** In a shape, the part between « and » is repeated. */
const stretch = (shape, size) =>
  shape.replace(/«(.*?)»/gs, (_, part) => part.repeat(Math.ceil(size / part.length)))

const QUANTITIES = [
  '«1»!',
  '«1_»!',
  '«1.»',
  '«1 »',
  '« »1',
  '1« »!',
  '«1s»!',
  '«1s and »',
  '1/«/»',
  '1« per»',
  '1e«1»',
]
const ADDRESSES = [
  '«1»',
  '«1.»',
  '«:»',
  '«1:»',
  '«[»',
  '[«a»',
  '::1%«a»',
  '« »1',
  '«/»',
  '«,»',
  '«::1,»',
  '«10.0.0.1, »',
]
const TIMES = [
  '«1»',
  '«1»!',
  '2025-05-17T10:05:03.«1»!',
  '2025-05-17T10:05:03« »!',
  '17/May/2025:10:05:03.«1»« »!',
]
const FIELDS = [
  ...['«1»', '«1»!', '1.«1»!', 'a« »!', '"«\\\\»', '«(»', '(«a »)', ':«A»', 'a«;a=1»', '«a=1,»a', '%"«%41»"'],
  ...['Sun, «1 »', 'Sun,« 00:00:00»', 'Sun, «(»x 00:00:00 GMT'],
]
const LINES = [
  ...[
    '«a»',
    '« »a« »b',
    '«a »',
    '« [»',
    '« [a]»',
    ' [«a»',
    ' [a]« »!',
    '«a - »',
    'a - «[»',
    '«\r»',
    '«\n»',
    '«a\n»',
    '«{\n»',
  ],
  `«a »[${TIME}] "GET /"`,
  `«:» - - [${TIME}] "«a» «b»`,
  'a - - [2025-05-17T10:05:03« »!] "',
  '{"ip":«[»',
  '{«"a":1,»"ip":"a"}',
  '{"ip":"« »a","time":"«1»"}',
]

function chunked(text, length) {
  const bytes = Buffer.from(text)
  return function* () {
    for (let at = 0; at < bytes.length; at += length) yield bytes.subarray(at, at + length)
  }
}

export function hostileCases(parsers) {
  const cases = (parser, shapes, prepare) =>
    shapes.map((shape) => ({
      name: `${parser} ${JSON.stringify(shape)}`,
      sizes: SIZES,
      prepare: (size) => prepare(stretch(shape, size)),
    }))
  const direct = (parser, shapes) => cases(parser, shapes, (text) => () => parsers[parser](text))
  const adapter = {
    header: ({ headers }, name) => headers[name],
    peerAddress: ({ socket }) => socket.remoteAddress,
  }
  const walk = parsers.addressReader('10.0.0.0/8', adapter, { warnOnce() {} })

  function readFields(fields) {
    const headers = new Headers(fields)
    return () => [parsers.readQuota(headers), parsers.readRetryAfter(headers)]
  }
  function readLog(text, chunkLength = 65_536) {
    const chunks = chunked(text, chunkLength)
    const source = () => Readable.from(chunks())
    return () => Promise.all([true, false].map((keepTargets) => parsers.readLog([source()], { keepTargets })))
  }
  const numbered = (count, spell) => Array.from({ length: count }, (_, index) => spell(index + 1e6))
  const readableLine = `\na - - [${TIME}] "GET /"`

  return [
    ...['parseRate', 'parseDuration', 'readBytes'].flatMap((parser) => direct(parser, QUANTITIES)),
    ...['parseAddress', 'readRanges'].flatMap((parser) => direct(parser, ADDRESSES)),
    ...cases(
      'X-Forwarded-For',
      ADDRESSES,
      (text) => () => walk({ headers: { 'x-forwarded-for': text }, socket: { remoteAddress: '10.0.0.1' } }),
    ),
    ...cases('server fields', FIELDS, (text) =>
      readFields({
        ratelimit: text,
        'ratelimit-policy': text,
        'x-ratelimit-reset': text,
        'retry-after': text,
      }),
    ),
    {
      name: 'server fields, many limits and policies',
      sizes: SIZES,
      prepare: (size) =>
        readFields({ ratelimit: stretch('«a;r=1,»a', size), 'ratelimit-policy': stretch('«b,»b', size) }),
    },
    ...direct('readTime', TIMES),
    ...cases('readLog', LINES, (text) => readLog(text + readableLine)),
    {
      name: 'readLog, a long line in small pieces',
      sizes: [10_000, 100_000, 1_000_000],
      prepare: (size) => readLog('a'.repeat(size) + readableLine, 64),
    },
    {
      // V8 hashes a string of over 16,383 characters by its length alone.
      name: 'readLog, long paths of one length',
      sizes: [200_000, 2_000_000, 20_000_000],
      prepare: (size) =>
        readLog(
          numbered(size / 20_000, (id) => `a - - [${TIME}] "GET /${'a'.repeat(20_000)}${id}"`).join('\n'),
        ),
    },
  ]
}
