/** A job that took less than this to start did not stand in line. */
const QUEUED_FROM_MS = 25
const TIMEOUT_MS = 10_000
const SHOWN_HEADERS = ['RateLimit', 'RateLimit-Policy', 'Retry-After', 'Cache-Status', 'Age', 'Content-Type']

/** Sends one request. Resolves with what to show of it, also when it fails. */
export async function send(method, path) {
  const sentAt = performance.now()
  try {
    // The browser's own cache would send identical GETs one by one, and turn 200s into 304s.
    const response = await fetch(path, { method, cache: 'no-store', signal: AbortSignal.timeout(TIMEOUT_MS) })
    const body = await response.json()
    return {
      ...classify(response, body),
      status: response.status,
      time: formatDuration(performance.now() - sentAt),
      detail: `${headerLines(response.headers)}\n\n${JSON.stringify(body, null, 2)}`,
    }
  } catch (error) {
    return { outcome: 'failed', note: 'no answer', status: '–', time: '', detail: String(error) }
  }
}

function classify({ ok, headers }, { waitedMs, edition }) {
  if (!ok) return { outcome: 'rejected', note: `retry in ${headers.get('Retry-After')} s` }
  if (waitedMs >= QUEUED_FROM_MS) return { outcome: 'queued', note: `waited ${formatDuration(waitedMs)}` }
  const left = /;a=(\d+)/.exec(headers.get('RateLimit'))[1]
  return {
    outcome: headers.has('Cache-Status') ? 'cached' : 'allowed',
    note: edition ? `edition ${edition}` : `${left} left`,
  }
}

const headerLines = (headers) =>
  SHOWN_HEADERS.filter((name) => headers.has(name))
    .map((name) => `${name}: ${headers.get(name)}`)
    .join('\n')

const formatDuration = (ms) => (ms < 950 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`)
