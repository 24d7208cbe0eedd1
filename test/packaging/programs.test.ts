// The script runs with a PATH that holds only stand-ins, so it installs nothing on this machine.
import { spawnSync } from 'node:child_process'
import { cpSync, mkdtempSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { scratchFolder } from './tarballs.js'

const scratch = scratchFolder()
// A copy, because the script installs runtimes beside its own directory.
cpSync(join(import.meta.dirname, '../../scripts'), join(scratch, 'scripts'), { recursive: true })
const script = join(scratch, 'scripts/programs.js')

function runWith(commands, env = {}) {
  const PATH = mkdtempSync(join(scratch, 'bin-'))
  const present = {
    nginx: '',
    caddy: '',
    curl: '',
    openssl: '',
    chromium: '',
    bun: '',
    deno: '',
    postgres: '',
    pgbouncer: '',
    'lua5.4': '',
    sudo: 'shift; "$@"',
  }
  for (const [name, body] of Object.entries({ ...present, ...commands }))
    writeFileSync(join(PATH, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 })
  return spawnSync(process.execPath, [script], { env: { PATH, ...env }, encoding: 'utf8' })
}

describe('the programs that tests need', () => {
  it('are left alone when they are there', () => {
    expect(runWith({ 'redis-server': '' })).toMatchObject({ status: 0, stdout: '' })
  })

  it('are installed when they are missing', () => {
    const manager = 'case "$*" in install*redis*) : > "$PATH/installed";; esac'
    const result = runWith({ 'redis-server': 'test -f "$PATH/installed"', 'apt-get': manager, brew: manager })
    expect(result).toMatchObject({ status: 0, stdout: expect.stringContaining('redis-server') })
  })

  it('fail the run with the command to type when they cannot be installed', () => {
    const command = expect.stringMatching(/apt-get install .*redis-server\n|brew install redis\n/)
    expect(runWith({})).toMatchObject({ status: 1, stderr: command })
  })

  it.each(['bun', 'deno'])('include %s, whose failed installation prints the npm command', (name) => {
    const result = runWith({ 'redis-server': '', [name]: 'exit 1', npm: 'exit 1' })
    expect(result).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(`npm install .* ${name}@latest`),
    })
  })

  it('may be named by a variable, which has to be right', () => {
    expect(runWith({ valkey: '' }, { REDIS_SERVER: 'valkey' }).status).toBe(0)
    expect(runWith({}, { REDIS_SERVER: 'valkey' }).stderr).toContain('REDIS_SERVER is valkey')
  })
})
