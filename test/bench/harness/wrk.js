import { execFile, spawnSync } from 'node:child_process'
import { promisify } from 'node:util'
import { onCore } from './cores.js'

export function requireWrk() {
  if (spawnSync('wrk', ['--version']).error) {
    throw new Error('This suite needs wrk. Install it with `sudo apt-get install wrk` or `brew install wrk`.')
  }
}

/** Loads a loopback port for a second with an optional Lua `script`. `unsuccessful` counts statuses of 400 and up. */
export async function wrk(port, core, { connections = 32, script } = {}) {
  const flags = ['-t1', `-c${connections}`, '-d1s', ...(script ? ['-s', script] : [])]
  const [command, ...args] = onCore(core, ['wrk', ...flags, `http://127.0.0.1:${port}/`])
  const { stdout } = await promisify(execFile)(command, args)
  const read = (pattern) => Number(pattern.exec(stdout)?.[1] ?? 0)
  const responses = read(/(\d+) requests in/)
  if (responses === 0 || stdout.includes('Socket errors')) throw new Error(`The load failed:\n${stdout}`)
  return {
    responses,
    unsuccessful: read(/Non-2xx or 3xx responses: (\d+)/),
    perSecond: read(/Requests\/sec:\s+([\d.]+)/),
  }
}
