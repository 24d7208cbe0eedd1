import { onTestFinished } from 'vitest'
import { startRelay } from './relay-server.js'

/** A relay to a loopback port, until the test ends. */
export async function relayTo(port, options) {
  const relay = await startRelay(port, options)
  onTestFinished(() => relay.stop())
  return relay
}
