// Runs the shell commands that the pages and the examples' header comments print, on free loopback ports.
import { existsSync, readFileSync } from 'node:fs'
import { connect } from 'node:net'
import { once } from 'node:events'
import { dirname, join } from 'node:path'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { freePort, startRedis } from '../support/redis/servers.js'
import { checkout, pages } from './pages.js'
import { printedCommands } from './printed-commands.js'
import { createProject, runCommand, startCommand } from './shell.js'

const NEXT_README = 'examples/standalone/next/README.md'

/** These scripts install, take minutes, rewrite files or would run this test again. */
const UNEXECUTED_SCRIPTS = 'setup build test test:all bench soak lint format typecheck'.split(' ')

const readManifest = (directory) =>
  JSON.parse(readFileSync(join(checkout, directory, 'package.json'), 'utf8'))
const parseScriptName = (command) => /^npm (?:run )?(\S+)/.exec(command)?.[1]
const parseStatuses = (output) =>
  [...output.matchAll(/HTTP\/1\.1 (\d{3})/g)].map(([, status]) => Number(status))

function getKind({ path, command }) {
  if (command.startsWith('npm install')) return 'install'
  // test/packaging/next.test.ts runs this one, against the app that it builds.
  if (path === NEXT_README && command.startsWith('curl')) return 'nextRequest'
  if (path === NEXT_README || UNEXECUTED_SCRIPTS.includes(parseScriptName(command))) return 'script'
  if (command.startsWith('npx lerna ')) return 'release'
  if (/^(npx vitest run |node test\/|\.ci\/run)/.test(command)) return 'testRun'
  if (/\bnpm start\b/.test(command)) return 'example'
  if (path === 'README.md' && /^(node|curl) /.test(command)) return 'quickStart'
  return /^(npx spillway|node) /.test(command) ? 'project' : 'unknown'
}

const commands = Object.groupBy(printedCommands, getKind)

it('has a check for each command, and never runs an unknown one', () => {
  expect(commands.unknown).toBeUndefined()
})

describe('a command that installs, publishes or takes minutes', () => {
  it.each(commands.release)('$path: $command names a subcommand of lerna', ({ command }) => {
    expect(command).toMatch(/^npx lerna (version|publish) /)
    expect(existsSync(join(checkout, 'lerna.json'))).toBe(true)
  })

  it.each(commands.install)('$path: $command names known packages', ({ command }) => {
    const packageNames = command
      .split(' ')
      .slice(2)
      .filter((word) => !/^(-|git\+file:)/.test(word))
    const missingNames = packageNames.filter((name) => !existsSync(join(checkout, 'node_modules', name)))
    expect(missingNames).toEqual([])
  })

  it.each(commands.script)('$path: $command names a script', ({ path, command }) => {
    const isExampleScript = path === NEXT_README && command !== 'npm run setup'
    const { scripts } = readManifest(isExampleScript ? dirname(path) : '.')
    expect(Object.keys(scripts)).toContain(parseScriptName(command))
    // npm rejects -w under this repository's workspaces=false.
    expect(command).not.toMatch(/ (-w|--workspace)[ =]/)
  })

  it.each(commands.testRun)('$path: $command names an existing path', ({ command }) => {
    expect(existsSync(join(checkout, /\S+\/\S+/.exec(command)[0]))).toBe(true)
  })
})

describe('a command', () => {
  it("of the README's quick start prints the output shown", async () => {
    const port = await freePort()
    const replacePort = (text) => text.replaceAll('3000', port)
    const { code } = pages
      .find(({ path }) => path === 'README.md')
      .blocks.find(({ language }) => language === 'js')
    const cwd = createProject({ 'server.mjs': replacePort(code) })
    const [server, ...requests] = commands.quickStart
    startCommand(server.command, { cwd })
    const connectOnce = async () => {
      const socket = connect(port, '127.0.0.1')
      await once(socket, 'connect')
      socket.destroy()
    }
    await vi.waitFor(connectOnce, { timeout: 20_000 })
    expect(requests).not.toEqual([])
    for (const { command, expectedOutput } of requests)
      expect(await runCommand(replacePort(command), { cwd })).toBe(expectedOutput)
  })

  it.each(commands.project)('$path: $command runs in a project', async ({ command, expectedOutput }) => {
    const toLogLine = (_, index) =>
      JSON.stringify({
        remote_addr: '10.0.0.1',
        time_iso8601: new Date(Date.UTC(2025, 4, 17, 10, 0, index)).toISOString(),
        request: 'GET / HTTP/1.1',
        http_x_forwarded_for: `203.0.113.${index % 3}`,
        http_x_real_ip: `203.0.113.${index % 3}`,
      })
    const cwd = createProject({ 'access.log': Array.from({ length: 200 }, toLogLine).join('\n') })
    expect(await runCommand(command, { cwd })).toEqual(expectedOutput ?? expect.any(String))
  })

  it.each(commands.example)(
    '$path: $command serves an example, whose curl lines run',
    { timeout: 60_000 },
    async ({ command }) => {
      const redis = await startRedis()
      onTestFinished(() => redis.stop())
      // ignore-scripts omits `prestart`, which installs and builds.
      const env = {
        PORT: '0',
        DATABASE: join(createProject(), 'plans.db'),
        npm_config_ignore_scripts: 'true',
      }
      const getOutput = startCommand(command.replace(':6379', `:${redis.port}`), { cwd: checkout, env })
      await vi.waitFor(() => expect(getOutput()).toMatch(/curl .*"\n/), { timeout: 30_000 })
      const outputs = []
      for (const curlLine of getOutput().match(/(?<=^ +)curl .*/gm))
        outputs.push(
          await runCommand(`curl() { command curl -w '\\nstatus=%{http_code}\\n' "$@"; }; ${curlLine}`),
        )
      expect(outputs.join('')).not.toMatch(/status=(400|403|404|500)/)
      // Each example's first line ends with the first request over its limit.
      const statuses = parseStatuses(outputs[0])
      expect(statuses.indexOf(429)).toBe(statuses.length - 1)
      expect(statuses.length).toBeGreaterThan(5)
    },
  )
})
