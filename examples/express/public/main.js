/* global document */
import { createPanel } from './panel.js'

const POLL_MS = 100
const RETRY_MS = 2000
/** Longer than a job waits in line, since waiting jobs may hold all of the browser's connections. */
const TIMEOUT_MS = 4000

const connection = document.querySelector('#connection')
const panels = new Map(
  [...document.querySelectorAll('[data-limiter]')].map((section) => [
    section.dataset.limiter,
    createPanel(section),
  ]),
)

/** Draws the server's readings. Returns whether there were any. */
async function readBuckets() {
  const readings = await fetch('buckets', { signal: AbortSignal.timeout(TIMEOUT_MS) })
    .then((response) => response.json())
    .catch(() => undefined)
  for (const reading of readings ?? []) panels.get(reading.name).showReading(reading)
  const problem = readings
    ? ''
    : 'The server does not answer, so the levels are out of date. Is npm start running?'
  if (connection.textContent !== problem) connection.textContent = problem
  return readings !== undefined
}

// One short request at a time: an event stream would hold one of the browser's six connections for each tab.
async function poll() {
  const isUp = document.hidden || (await readBuckets())
  setTimeout(poll, isUp ? POLL_MS : RETRY_MS)
}

poll()
