import type { AdapterAction } from '../adapter.js'
import type { RequestContext } from '../request-context.js'
import { getAge } from './cacheability.js'
import { copyBytes, type HeaderMap } from './recording.js'

/** Headers that apply to a single transmission. */
const PER_MESSAGE =
  /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|date|age|content-length|cache-status|retry-after|(x-)?ratelimit(-.*)?)$/
/**
 * Headers that describe the body, and so must have their recorded values. Others, such as a request id, may be newer.
 */
const OF_THE_BODY = /^(content-.*|etag|last-modified|cache-control|expires|vary)$/

/** Headers that, like the body headers, are known not to identify the caller. */
const IMPERSONAL =
  /^(age|cache-status|accept-ranges|link|access-control-.*|cross-origin-.*|(referrer|permissions)-policy|strict-transport-security|x-(content-type|frame)-options|x-robots-tag)$/

/**
 * Returns the headers that another caller may receive. The route sets `public`, but middleware may have added a user's
 * token.
 */
export function getSharedHeaders(headers: HeaderMap): HeaderMap {
  return Object.fromEntries(
    Object.entries(headers).filter(([name]) => OF_THE_BODY.test(name) || IMPERSONAL.test(name)),
  )
}

export interface Replayable {
  readonly headers: HeaderMap
  readonly body: string | Buffer
  readonly bytes: number
}

export function replayResponse<Request>(
  { host: { adapter }, response }: RequestContext<Request>,
  { headers, body, bytes }: Replayable,
  ageMs: number,
): AdapterAction {
  const hopByHop: string[] =
    String(headers.connection ?? '')
      .toLowerCase()
      .match(/[^\s,]+/g) ?? []
  for (const name in headers) {
    const value = headers[name]
    if (value === undefined || PER_MESSAGE.test(name) || hopByHop.includes(name)) continue
    if (OF_THE_BODY.test(name) || !adapter.hasHeader(response, name))
      adapter.setHeader(response, name, copyBytes(value))
  }
  const earlierCaches = headers['cache-status'] === undefined ? '' : `${String(headers['cache-status'])}, `
  adapter.setHeader(response, 'cache-status', `${earlierCaches}spillway;hit`)
  adapter.setHeader(response, 'age', String(getAge(headers) + Math.floor(ageMs / 1000)))
  adapter.setHeader(response, 'content-length', String(bytes))
  return { kind: 'replay', body }
}
