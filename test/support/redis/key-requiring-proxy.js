import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { onTestFinished } from 'vitest'

/** An EVAL or EVALSHA of a one-line script, up to a key count of 0. */
const SCRIPT_WITHOUT_KEYS = /(\r\neval(?:sha)?\r\n\$\d+\r\n.*\r\n\$1\r\n)0/gi

/** Makes the Redis at `port` reject scripts without keys, by corrupting their key count. Resolves with the proxy's port. */
export async function startKeyRequiringProxy(port) {
  const proxy = createServer((downstream) => {
    const upstream = connect(port, '127.0.0.1')
    downstream.on('data', (chunk) =>
      upstream.write(chunk.toString('latin1').replace(SCRIPT_WITHOUT_KEYS, '$1x'), 'latin1'),
    )
    upstream.pipe(downstream)
    downstream.on('error', () => {}).on('close', () => upstream.destroy())
    upstream.on('error', () => {}).on('close', () => downstream.destroy())
  }).listen(0, '127.0.0.1')
  onTestFinished(() => void proxy.close())
  await once(proxy, 'listening')
  return proxy.address().port
}
