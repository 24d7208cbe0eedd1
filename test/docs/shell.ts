import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'
import { checkout } from './pages.js'

/** Creates a temporary project with `files`, in which `spillway` and `express` are installed. Returns its directory. */
export function createProject(files = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'spillway-commands-'))
  onTestFinished(() => rmSync(directory, { recursive: true }))
  mkdirSync(join(directory, 'node_modules/.bin'), { recursive: true })
  const links = {
    spillway: '.',
    express: 'node_modules/express',
    '.bin/spillway': 'node_modules/.bin/spillway',
  }
  for (const [name, target] of Object.entries(links))
    symlinkSync(join(checkout, target), join(directory, 'node_modules', name))
  for (const [name, content] of Object.entries({ 'package.json': '{}', ...files }))
    writeFileSync(join(directory, name), content)
  return directory
}

/** The shell gets no variables of an enclosing npm script, and npm is offline, so that `npx` downloads nothing. */
function spawnShell(command, { cwd, env } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(npm_|NODE_ENV$)/.test(name))
  const child = spawn('bash', ['-o', 'pipefail', '-c', command], {
    cwd,
    env: { ...Object.fromEntries(inherited), npm_config_offline: 'true', no_proxy: '127.0.0.1', ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
    detached: true,
  })
  const closed = once(child, 'close')
  onTestFinished(async () => {
    // The process group includes the server that npm spawns.
    if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid, 'SIGKILL')
    await closed
  })
  return { child, closed }
}

/** Resolves to stdout with LF line endings and no trailing whitespace. Rejects unless the exit code is 0. */
export async function runCommand(command, options?) {
  const { child, closed } = spawnShell(command, options)
  const [stdout, stderr, [exitCode]] = await Promise.all([text(child.stdout), text(child.stderr), closed])
  if (exitCode !== 0) throw new Error(`\`${command}\` exited with code ${exitCode}:\n${stderr}`)
  return stdout.replaceAll('\r\n', '\n').trimEnd()
}

/** Runs `command` until the test ends. Returns a getter for its stdout and stderr so far. */
export function startCommand(command, options) {
  const { child } = spawnShell(command, options)
  let output = ''
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk))
  return () => output
}
