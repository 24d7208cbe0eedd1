// Finds the request in a line whose fields have names.
import { FORWARDED_FOR, parseAddress } from '@spillway/core/internal'
import { type Entry, type Field, createField } from './entry.js'
import { type LineOutcome, type RequestSink, parseTarget } from './log.js'
import type { Proxies } from './proxies.js'
import { createDuplicateLineTest } from './second-lines.js'
import { readTime } from './timestamp.js'

/** Names of JSON fields, with dots for nested ones, or of W3C columns. Each replaces the usual names. */
export interface Fields {
  clientField?: string | undefined
  timeField?: string | undefined
  methodField?: string | undefined
  pathField?: string | undefined
}

// What nginx, Caddy, pino, Traefik and CloudFront write, most exact first.
const CLIENT = [
  'remote_addr',
  'request.client_ip',
  'request.remote_ip',
  'request.remote_addr',
  'req.ip',
  'req.remoteAddress',
  'ClientAddr',
  'ClientHost',
  'c-ip',
  'client_ip',
  'remote_ip',
  'ip',
]
/** Fields for the socket's peer address, which some servers log beside the resolved client address. */
const PEER = ['realip_remote_addr', 'request.remote_ip', 'req.remoteAddress']
const TIME = [
  'msec',
  'ts',
  'StartUTC',
  'StartLocal',
  'timestamp(ms)',
  'time',
  'time_iso8601',
  'time_local',
  'timestamp',
  '@timestamp',
]
const METHOD = ['request_method', 'request.method', 'req.method', 'RequestMethod', 'cs-method', 'method']
const PATH = ['request_uri', 'request.uri', 'req.url', 'RequestPath', 'cs-uri-stem', 'uri', 'url', 'path']
const CLOCK_ALONE = /^\d\d:\d\d:\d\d/
const ESCAPED_SPACE = /%20|\\x20/g

function createHeaderField(header: string): Field {
  const capitalised = header.replace(/\b[a-z]/g, (letter) => letter.toUpperCase())
  const variable = header.replaceAll('-', '_')
  const logged = createField([
    `http_${variable}`,
    `request.headers.${capitalised}`,
    `req.headers.${header}`,
    `request_${capitalised}`,
    header,
    variable,
  ])
  // Traefik puts X-Forwarded-For in ClientHost, or else the peer's address.
  const traefikHost = createField(header === FORWARDED_FOR ? ['ClientHost'] : [])
  return (entry) => {
    const host = traefikHost(entry)
    if (host === undefined) return logged(entry)?.replace(ESCAPED_SPACE, ' ')
    const isPeer = parseAddress(host)?.text === parseAddress(entry.ClientAddr ?? host)?.text
    return isPeer ? undefined : host
  }
}

/** Reads the entries of one file. */
export function createEntryReader(
  fields: Fields,
  proxies: Proxies,
  sink: RequestSink,
): (entry: Entry) => LineOutcome {
  const selectField = (named: string | undefined, usual: readonly string[]): Field =>
    createField(named === undefined ? usual : [named])
  const readClient = selectField(fields.clientField, proxies.isTrusting ? [...PEER, ...CLIENT] : CLIENT)
  const readTimeValue = selectField(fields.timeField, TIME)
  const readMethod = selectField(fields.methodField, METHOD)
  const readPath = selectField(fields.pathField, PATH)
  const readHeader = createHeaderField(proxies.header)
  const isSecondLine = createDuplicateLineTest()
  const createMissingFieldOutcome = (what: string, named: string | undefined): LineOutcome => ({
    reason:
      named === undefined
        ? `it has no ${what} in a known field; name the field with --${what}-field`
        : `it has no ${what} in the field "${named}"`,
  })
  const getRequestLine = (entry: Entry): string => {
    const path = readPath(entry)
    if (path === undefined && typeof entry.request === 'string') return entry.request
    return `${readMethod(entry) ?? ''} ${path ?? ''}`
  }
  /** An explicit `clientField` may hold a user id, which no header overrides. */
  const getForwardedChain = (entry: Entry, client: string): string | undefined =>
    sink.wantsHeader && (fields.clientField === undefined || parseAddress(client))
      ? readHeader(entry)
      : undefined

  return (entry) => {
    const client = readClient(entry)
    if (client === undefined) {
      const isMessage =
        'level' in entry && !('req' in entry || 'request' in entry || 'RequestMethod' in entry)
      return isMessage ? 'other' : createMissingFieldOutcome('client', fields.clientField)
    }
    if (isSecondLine(entry)) return 'other'
    const stamp = readTimeValue(entry)
    if (stamp === undefined) return createMissingFieldOutcome('time', fields.timeField)
    const time = readTime(
      typeof entry.date === 'string' && CLOCK_ALONE.test(stamp) ? `${entry.date.trim()} ${stamp}` : stamp,
    )
    if (Number.isNaN(time))
      return { reason: 'its time is not ISO 8601, Common Log Format or an epoch number' }
    sink.add(
      time,
      client,
      sink.keepsTargets ? parseTarget(getRequestLine(entry)) : '',
      getForwardedChain(entry, client),
    )
    return 'request'
  }
}
