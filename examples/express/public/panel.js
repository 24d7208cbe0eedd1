/* global document */
import { send } from './send.js'

const BURST = 10
const STREAM_INTERVAL_MS = 500
const MAX_ROWS = 50

const copyOf = (template) => document.querySelector(template).content.cloneNode(true)

/** Sets the text of the elements that the selectors name. */
function fill(root, texts) {
  for (const [selector, text] of Object.entries(texts)) {
    const element = root.querySelector(selector)
    if (element.textContent !== String(text)) element.textContent = text
  }
}

/** Gives a route's section its bucket, its buttons and its list of responses. */
export function createPanel(section) {
  const { method, path } = section.dataset
  section.append(copyOf('#panel'))
  fill(section, { '.route': `${method} ${path}` })

  const find = (selector) => section.querySelector(selector)
  const tally = new Map()
  let sent = 0
  let stream

  async function sendOne() {
    const row = copyOf('#response').firstElementChild
    fill(row, { '.number': `#${++sent}` })
    find('.responses').prepend(row)
    find('.responses').children[MAX_ROWS]?.remove()

    const { outcome, status, note, time, detail } = await send(method, path)
    row.dataset.outcome = outcome
    fill(row, { '.status': status, '.outcome': outcome, '.note': note, '.time': time, pre: detail })
    tally.set(outcome, (tally.get(outcome) ?? 0) + 1)
    fill(section, { '.tally': [...tally].map(([name, count]) => `${count} ${name}`).join(', ') })
  }

  function toggleStream() {
    clearInterval(stream)
    stream = stream ? undefined : setInterval(sendOne, STREAM_INTERVAL_MS)
    find('.stream').ariaPressed = String(Boolean(stream))
    // A screen reader would otherwise never stop talking.
    find('.tally').ariaLive = stream ? 'off' : 'polite'
    if (stream) sendOne()
  }

  function showReading({ rate, capacity, remaining, resetMs, waiting }) {
    // `remaining` is in whole tokens. The time until the bucket is full gives the fraction too.
    const level = capacity - (resetMs * rate.tokens) / rate.per
    const bucket = find('.bucket')
    bucket.style.setProperty('--capacity', capacity)
    bucket.style.setProperty('--level', Math.max(0, level))
    Object.assign(bucket, { ariaValueNow: remaining, ariaValueMax: capacity })
    fill(section, {
      '.tokens strong': remaining,
      '.tokens span': `of ${capacity} tokens`,
      '.refill': `refills ${(rate.tokens * 1000) / rate.per} a second`,
      '.waiting': waiting > 0 ? `${waiting} waiting in line` : '',
    })
  }

  find('.one').addEventListener('click', sendOne)
  find('.burst').addEventListener('click', () => {
    for (let count = 0; count < BURST; count++) sendOne()
  })
  find('.stream').addEventListener('click', toggleStream)
  return { showReading }
}
