// Real processes, in real time. The servers are behind a relay that adds 4 ms.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { expect, it } from 'vitest'
import { scratchFolder } from '../packaging/tarballs.js'
import { backends } from '../support/backends.js'
import { startRelay } from '../support/relay-server.js'

const scratch = scratchFolder()

async function placeOf({ start }, onTestFinished) {
  if (start === undefined) return join(scratch, 'slots.db')
  const server = await start()
  const relay = await startRelay(server.port, { roundTripMs: 4 })
  onTestFinished(async () => (await relay.stop(), server.stop()))
  return relay.port
}

it.concurrent.for([...backends, { name: 'SQLite' }])(
  "keeps the cap on $name, a live holder's slot for as long as it works, and frees a killed one's",
  { timeout: 120_000 },
  async (backend, { onTestFinished }) => {
    const common = {
      name: backend.name,
      place: await placeOf(backend, onTestFinished),
      concurrent: 4,
      rounds: 1,
    }
    function holder(settings) {
      const args = [join(import.meta.dirname, 'slot-holder.js'), JSON.stringify({ ...common, ...settings })]
      const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] })
      onTestFinished(() => child.kill())
      return child
    }
    const mostAtOnce = (outputs) => {
      const changes = outputs
        .join('')
        .trim()
        .split('\n')
        .map((line) => line.split(' ').map(Number))
      let count = 0
      return Math.max(...changes.sort(([a], [b]) => a - b).map(([, change]) => (count += change)))
    }
    const runAll = (count, settings) =>
      Promise.all(Array.from({ length: count }, () => text(holder(settings).stdout)))

    const [survivor, doomed] = [holder({ workers: 1, holdMs: 1e6 }), holder({ workers: 1, holdMs: 1e6 })]
    await Promise.all([survivor, doomed].map(({ stdout }) => once(stdout, 'readable')))
    expect(mostAtOnce(await runAll(3, { workers: 3, holdMs: 20, rounds: 3 }))).toBe(2)

    doomed.kill('SIGKILL')
    await new Promise((resolve) => setTimeout(resolve, 31_000))
    expect(mostAtOnce(await runAll(2, { workers: 4, holdMs: 300, rounds: 1 }))).toBe(3)
  },
)
