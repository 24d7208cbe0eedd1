import { createReadStream } from 'node:fs'
import { pipeline, type Readable } from 'node:stream'
import { createGunzip } from 'node:zlib'
import type { TrustProxy } from '@spillway/core/internal'
import { escapeControls } from '../escape.js'
import { InputError, getErrorMessage } from '../input-error.js'
import { readUsualLine } from './common-format.js'
import { findFieldFlag, createLineReader } from './formats.js'
import { forEachLine } from './lines.js'
import { LogBuilder } from './log-builder.js'
import type { Log, UnreadableLine } from './log.js'
import type { Fields } from './named-fields.js'
import { createClientNames } from './names.js'
import { Proxies } from './proxies.js'

/** A file's path, or a stream of plain text. A path that ends in `.gz` is decompressed. */
export type LogSource = string | Readable

export interface ReadOptions extends Fields {
  /** How many leading bits of an IPv6 address make one client. Default 56. */
  ipv6Subnet?: number | string | undefined
  /** The proxies in front of the server that wrote the log, as in the options of `rateLimit`. */
  trustProxy?: TrustProxy | undefined
  /** Keeps each request's method and path, for limits whose functions read them. */
  keepTargets?: boolean | undefined
  /** Called with the size of each piece that is read from a file. */
  onBytes?: ((bytes: number) => void) | undefined
}

const EXCERPT_LENGTH = 200
const EXPECTED = `Expected UTF-8 text with a request on each line, in Common or Combined Log Format, as JSON,
or as an Application Load Balancer or CloudFront writes it:
  203.0.113.7 - - [17/May/2025:10:05:03 +0000] "GET / HTTP/1.1" 200 512
  {"remote_addr":"203.0.113.7","time":"2025-05-17T10:05:03Z"}
Name other JSON fields with --client-field and --time-field. Only a file named *.gz is decompressed.`

/** Reads the sources into one log. Rejects if any of them has no readable line. */
export async function readLog(sources: readonly LogSource[], options: ReadOptions = {}): Promise<Log> {
  const proxies = new Proxies(options.trustProxy)
  const builder = new LogBuilder(createClientNames(options.ipv6Subnet), proxies, options.keepTargets ?? false)
  for (const source of sources) await readSource(source, builder, proxies, options)
  return builder.finish()
}

export function describeUnreadable({ file, line, reason, text }: UnreadableLine): string {
  return `Line ${line} of ${escapeControls(file)} is the first unreadable one: ${reason}.\n  ${escapeControls(text)}`
}

async function readSource(
  source: LogSource,
  builder: LogBuilder,
  proxies: Proxies,
  options: ReadOptions,
): Promise<void> {
  const file = typeof source === 'string' ? source : 'standard input'
  const readLine = createLineReader(options, proxies, builder)
  const namesFields = findFieldFlag(options) !== undefined
  const lengthBefore = builder.length
  let firstUnreadable: UnreadableLine | undefined
  let line = 0

  const onLine = (chunk: string, start: number, end: number): void => {
    line++
    if (!namesFields && readUsualLine(chunk, start, builder)) return
    // This drops a byte-order mark too, even in the middle of files that were joined.
    const text = chunk.slice(start, end).trim()
    const outcome = readLine(text)
    if (outcome === 'other') builder.lines.otherMessages++
    if (typeof outcome === 'string') return
    builder.lines.unreadable++
    firstUnreadable ??= { file, line, reason: outcome.reason, text: text.slice(0, EXCERPT_LENGTH) }
  }

  try {
    await forEachLine(openSource(source, options).setEncoding('utf8'), onLine)
  } catch (error) {
    throw new InputError(`Cannot read ${file}: ${getErrorMessage(error)}`, { cause: error })
  }
  if (builder.length === lengthBefore) {
    const found = firstUnreadable ? describeUnreadable(firstUnreadable) : 'It holds no request.'
    throw new InputError(`There is no readable line in ${file}. ${found}\n${EXPECTED}`)
  }
  builder.lines.firstUnreadable ??= firstUnreadable
}

function openSource(source: LogSource, { onBytes }: ReadOptions): Readable {
  if (typeof source !== 'string') return source
  const file = createReadStream(source)
  let reported = 0
  file.pause().on('data', () => {
    onBytes?.(file.bytesRead - reported)
    reported = file.bytesRead
  })
  // An error at either stage destroys the last stream, whose reader then throws it.
  return /\.gz$/i.test(source) ? pipeline(file, createGunzip(), () => undefined) : file
}
