import { PassThrough } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { callerOf, writePage } from '../page.js'

const PAUSE_MS = 80
const FIRST_PART = 300

/** What a `broken` page throws. */
export const BREAKAGE = 'The route broke, as planned.'

/**
 * The answer to a request. A client can leave before a `late` page begins, and in the midst of a `slow` one.
 * An `endless` one stops halfway.
 */
export async function answer({ headers, url }) {
  const kind = url.split('/')[2]
  if (kind === 'late' || kind === 'broken') await sleep(PAUSE_MS)
  if (kind === 'broken') throw new Error(BREAKAGE)
  const caller = callerOf(headers)
  const page = writePage({ caller, url, id: headers['x-request-id'] })
  return {
    headers: { 'content-type': 'text/plain', 'x-caller': caller },
    body: kind === 'slow' || kind === 'endless' ? inTwoParts(page, kind === 'slow') : page,
  }
}

function inTwoParts(page, ends) {
  const stream = new PassThrough()
  stream.write(page.slice(0, FIRST_PART))
  if (ends) setTimeout(() => stream.destroyed || stream.end(page.slice(FIRST_PART)), PAUSE_MS)
  return stream
}
