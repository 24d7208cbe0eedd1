// The Common Log Format, and those that add fields to it, such as Combined.
import { type LineOutcome, type RequestSink, parseTarget } from './log.js'
import { COMMON_TIME, COMMON_TIME_LENGTH, readCommonTime, readTime } from './timestamp.js'

const USUAL_START = new RegExp(String.raw`[\w.:-]+ - \S+ \[${COMMON_TIME}\] "`, 'y')
const AFTER_TIME = '] "'.length
const TIME_AND_REQUEST = /\s\[([^[\]]+)\]\s+"([^"]*)/
/** nginx's `main` format has X-Forwarded-For after the status, the size, the referrer and the agent. */
const FORWARDED_FIELD = /^"(?:[^"\\]|\\.)*"\s+\S+\s+\S+(?:\s+"(?:[^"\\]|\\.)*"){2}\s+"([^"]*)"/
const NOT_A_LOG_LINE = { reason: 'it is in none of the known formats' }

/** Fast path: parses the line at `start` without copying it. Returns false unless the line has the usual form. */
export function readUsualLine(text: string, start: number, sink: RequestSink): boolean {
  USUAL_START.lastIndex = start
  if (sink.keepsTargets || sink.wantsHeader || !USUAL_START.test(text)) return false
  const time = readCommonTime(text, USUAL_START.lastIndex - AFTER_TIME - COMMON_TIME_LENGTH)
  if (Number.isNaN(time)) return false
  sink.add(time, text.slice(start, text.indexOf(' ', start)), '')
  return true
}

/** `hasHeader` is false if the sink's forwarding header is not X-Forwarded-For. */
export function readCommonLine(line: string, sink: RequestSink, hasHeader: boolean = true): LineOutcome {
  const match = TIME_AND_REQUEST.exec(line)
  if (!match) return NOT_A_LOG_LINE
  const client = findClient(splitFields(line.slice(0, match.index)))
  if (client === undefined) return NOT_A_LOG_LINE
  const time = readTime(match[1])
  if (Number.isNaN(time)) return { reason: 'its time is not valid' }
  const requestAt = match.index + match[0].length - match[2]!.length - 1
  const chain = hasHeader && sink.wantsHeader ? FORWARDED_FIELD.exec(line.slice(requestAt))?.[1] : undefined
  sink.add(time, client, parseTarget(match[2]!), chain === '-' ? undefined : chain)
  return 'request'
}

/** A list of addresses is one field, with or without quotes. */
function splitFields(text: string): string[] {
  return text
    .trimEnd()
    .replace(/,\s+(?!-)/g, ',')
    .split(/\s+/)
    .map((field) => field.replace(/^"(.+)"$/, '$1'))
}

/**
 * The fields are client, identity and user. A virtual host or a syslog prefix may precede them, and the user may
 * hold spaces; then the identity, which is a dash wherever identd is off, shows where the client is.
 */
function findClient(fields: readonly string[]): string | undefined {
  if (fields.length <= 3) return fields.length === 3 ? fields[0] : undefined
  const identity = fields.indexOf('-', 1)
  return identity > 0 && identity < fields.length - 1 ? fields[identity - 1] : undefined
}
