// A delaying relay in a process of its own, so that its timers share no event loop with what is measured.
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { startRelay } from '../../support/relay-server.js'

const file = fileURLToPath(import.meta.url)

/** `{ port, stop }` */
export async function startDistantRelay(port, roundTripMs) {
  const child = fork(file, [port, roundTripMs], { execArgv: [] })
  const exited = once(child, 'exit')
  const [relayPort] = await once(child, 'message')
  return { port: relayPort, stop: () => (child.kill(), exited) }
}

if (process.argv[1] === file) {
  const [port, roundTripMs] = process.argv.slice(2).map(Number)
  process.on('disconnect', () => process.exit())
  process.send((await startRelay(port, { roundTripMs })).port)
}
