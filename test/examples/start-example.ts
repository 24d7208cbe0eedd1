import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { onTestFinished } from 'vitest'

const scriptOf = (example) => join(import.meta.dirname, '../../examples', example, 'dist/server.js')

/** Runs a built example until the test ends. Returns the URLs that it prints: its curl line's, and its page's if any. */
export async function startExample(example, PORT) {
  const child = spawn(process.execPath, [scriptOf(example)], {
    env: { ...process.env, PORT },
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  onTestFinished(() => child.kill())
  let pageUrl
  for await (const line of createInterface(child.stdout)) {
    pageUrl ??= /^\s*(http:\S+)$/.exec(line)?.[1]
    const curlUrl = /curl .*"(http:\/\/127\.0\.0\.1:\d+\/.*)"/.exec(line)?.[1]
    if (curlUrl) return { curlUrl, pageUrl, stop: () => child.kill() }
  }
  throw new Error(`The ${example} example ended without printing a curl line`)
}

/** Runs a built example that is expected to end by itself. */
export function runExample(example, env) {
  return spawnSync(process.execPath, [scriptOf(example)], { env, encoding: 'utf8', timeout: 20_000 })
}

/** A port that stays in use until the test ends. */
export async function busyPort() {
  const server = createServer().listen(0, '127.0.0.1')
  onTestFinished(() => server.close())
  await once(server, 'listening')
  return server.address().port
}
