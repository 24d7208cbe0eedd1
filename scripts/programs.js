// Installs the system programs that are missing: `node scripts/programs.js [name...]`, by default all of them.
import { spawnSync } from 'node:child_process'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { nginxBinary } from './nginx-binary.js'
import { postgresBinary } from './postgres-binary.js'
import { getRuntimeBinary, getRuntimeDirectory } from './runtime-binary.js'

/**
 * `check` is a command that succeeds once the program is there. `override` is a variable that names another binary.
 * `locate` finds a binary that may be off the PATH. `npm` is the makers' own package, for a runtime that apt lacks.
 */
const PROGRAMS = {
  redis: {
    check: ['redis-server', '--version'],
    override: 'REDIS_SERVER',
    apt: 'redis-server',
    brew: 'redis',
  },
  postgres: {
    check: ['postgres', '--version'],
    locate: postgresBinary,
    apt: 'postgresql',
    brew: 'postgresql',
  },
  pgbouncer: {
    check: ['pgbouncer', '--version'],
    locate: postgresBinary,
    apt: 'pgbouncer',
    brew: 'pgbouncer',
  },
  lua: { check: ['lua5.4', '-v'], apt: 'lua5.4', brew: 'lua@5.4', override: 'LUA' },
  nginx: { check: ['nginx', '-v'], locate: nginxBinary, apt: 'nginx', brew: 'nginx' },
  caddy: { check: ['caddy', 'version'], apt: 'caddy', brew: 'caddy' },
  curl: { check: ['curl', '--version'], apt: 'curl', brew: 'curl' },
  openssl: { check: ['openssl', 'version'], apt: 'openssl', brew: 'openssl' },
  chromium: { check: ['chromium', '--version'], override: 'CHROMIUM', apt: 'chromium', brew: 'chromium' },
  bun: { check: ['bun', '--version'], locate: getRuntimeBinary, npm: 'bun' },
  deno: { check: ['deno', '--version'], locate: getRuntimeBinary, npm: 'deno' },
}

const succeeds = ([command, ...args], options = { stdio: 'ignore' }) =>
  spawnSync(command, args, options).status === 0

function fail(message) {
  console.error(message)
  process.exit(1)
}

function isInstalled({ check: [command, ...args], override, locate }) {
  const chosen = override && process.env[override]
  const works = succeeds([chosen || locate?.(command) || command, ...args])
  if (chosen && !works) fail(`${override} is ${chosen}, which does not run. Correct it or unset it.`)
  return works
}

/** The commands that install the programs, and the same as one line for a person to run. */
function installation(programs) {
  if (process.platform === 'darwin') {
    const command = ['brew', 'install', ...programs.map(({ brew }) => brew)]
    return { commands: [command], byHand: command.join(' ') }
  }
  const apt = [
    ['apt-get', 'update'],
    ['apt-get', 'install', '-y', '--no-install-recommends', ...programs.map(({ apt }) => apt)],
  ]
  const isRoot = process.getuid?.() === 0
  return {
    // With -n, sudo fails where it would ask for a password.
    commands: apt.map((command) => (isRoot ? command : ['sudo', '-n', ...command])),
    byHand: apt.map((command) => `${isRoot ? '' : 'sudo '}${command.join(' ')}`).join(' && '),
  }
}

function installRuntime(program) {
  const name = program.npm
  const directory = getRuntimeDirectory(name)
  console.log(`Not on this machine: ${name}. Installing it in ${directory}…`)
  mkdirSync(directory, { recursive: true })
  // The package's install script links the binary for this platform.
  writeFileSync(join(directory, 'package.json'), JSON.stringify({ allowScripts: { [name]: true } }))
  const command = ['npm', 'install', '--prefix', directory, '--no-audit', '--no-fund', `${name}@latest`]
  succeeds(command, { stdio: 'inherit' })
  if (!isInstalled(program))
    fail(
      `Could not install ${name}. Put it on the PATH, or run this, and try again:\n\n  ${command.join(' ')}\n`,
    )
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PROGRAMS)
const notInstalled = names
  .map((name) => PROGRAMS[name] ?? fail(`Unknown program ${name}. Give ${Object.keys(PROGRAMS).join(', ')}.`))
  .filter((program) => !isInstalled(program))
const missing = notInstalled.filter(({ npm }) => npm === undefined)

if (missing.length > 0) {
  const list = missing.map(({ check }) => check[0]).join(', ')
  const { commands, byHand } = installation(missing)
  console.log(`Not on this machine: ${list}. Installing…`)
  // One broken package source fails the update, yet the install may still work.
  for (const command of commands)
    succeeds(command, { stdio: 'inherit', env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } })
  if (!missing.every(isInstalled)) {
    fail(
      `Could not install ${list}. Run this, or your package manager's equivalent, and try again:\n\n  ${byHand}\n`,
    )
  }
}
for (const program of notInstalled) if (program.npm !== undefined) installRuntime(program)
