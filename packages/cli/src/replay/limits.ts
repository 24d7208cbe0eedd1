// Converts an app's options to options that use only a `LoggedRequest`.
import type { KeyOption, LimiterOptions } from '@spillway/core'
import { InputError } from '../input-error.js'
import type { Log } from '../log/log.js'

/** What option functions get in a replay. */
export interface LoggedRequest {
  /** The client: for IPv6, its network. */
  readonly ip: string
  readonly method: string
  /** Without the query. */
  readonly path: string
  /** Epoch milliseconds. */
  readonly time: number
}

export type Limits = Omit<LimiterOptions<LoggedRequest, 'sync'>, 'store' | 'clock'>

type Key = KeyOption<LoggedRequest, 'sync'>

export function getRequestAt(log: Log, index: number): LoggedRequest {
  const ip = log.clientNames[log.clients[index]!]!
  const time = log.times[index]!
  if (log.targets.length === 0) return { ip, method: '', path: '', time }
  const [method = '', path = ''] = log.targetNames[log.targets[index]!]!.split(' ')
  return { ip, method, path, time }
}

/** Whether any option is a function, which may read a request's method or path. */
export function readsRequests(options: unknown): boolean {
  if (typeof options === 'function') return true
  return typeof options === 'object' && options !== null && Object.values(options).some(readsRequests)
}

/** Shadow limits are enforced, since a replay is there to show what they would refuse. */
export function toReplayLimits(options: Limits): Limits {
  if (
    [options, options.limits ?? []].flat().some((limit) => (limit as Limits | null)?.concurrent !== undefined)
  ) {
    throw new InputError(
      'A log does not say how long requests overlapped, so concurrent cannot be replayed. Leave that limit out.',
    )
  }
  const top = { ...options, shadow: false, key: toLogKey(options.key ?? 'ip') }
  return mapEntries(top, (entry) => ({ ...entry, shadow: false, key: entry.key && toLogKey(entry.key) }))
}

/** Passes a malformed `limits` through, so that the limiter reports the error. */
export function mapEntries(options: Limits, change: (entry: Limits) => Limits): Limits {
  const entries: unknown = options.limits
  if (!Array.isArray(entries)) return options
  const limits = entries.map((entry: unknown) => (entry instanceof Object ? change(entry) : entry))
  return { ...options, limits: limits as Limits['limits'] }
}

function toLogKey(key: Key | readonly Key[]): Key | Key[] {
  return Array.isArray(key) ? key.map(toLogKeyPart) : toLogKeyPart(key as Key)
}

function toLogKeyPart(part: Key): Key {
  if (typeof part === 'function') return withAddressFallback(part)
  const kind = typeof part === 'string' ? part.trim().toLowerCase() : 'header'
  // Addresses were normalized and grouped by subnet when the log was read.
  if (kind === 'ip') return (request) => request.ip
  if (kind === 'route') {
    throw new InputError(
      "A log has paths but no routes, so key: 'route' cannot be replayed. Give a function of request.path.",
    )
  }
  if (kind === 'header') {
    throw new InputError(
      'A header key cannot be replayed. If a JSON log has the header, leave the key out and name it with --client-field.',
    )
  }
  return part
}

/** As over HTTP, a request without its key is counted by its address. */
function withAddressFallback(read: Extract<Key, (request: LoggedRequest) => unknown>): Key {
  return (request) => {
    const key = read(request) ?? ''
    return key === '' ? `address ${request.ip}` : key
  }
}
