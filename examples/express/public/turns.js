/* global document */
const TIMEOUT_MS = 10_000

const section = document.querySelector('#turns')
const button = section.querySelector('button')

function show(textOf) {
  for (const row of section.querySelectorAll('[data-trial]'))
    row
      .querySelectorAll('td')
      .forEach((cell, tenant) => (cell.textContent = textOf(row.dataset.trial, tenant)))
}

const describe = ({ jobs, longestWaitMs }) => `${jobs} jobs, waited up to ${longestWaitMs} ms`

button.addEventListener('click', async () => {
  if (button.ariaDisabled === 'true') return
  button.ariaDisabled = 'true'
  show(() => 'running…')
  try {
    const fates = await (
      await fetch('turns', { method: 'POST', signal: AbortSignal.timeout(TIMEOUT_MS) })
    ).json()
    show((trial, tenant) => describe(fates[trial][tenant]))
  } catch {
    show(() => 'no answer')
  }
  button.ariaDisabled = 'false'
})
