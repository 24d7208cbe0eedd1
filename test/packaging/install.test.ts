// Each package has an app in consumer/. It is installed beside the tarballs, compiled as an ES module and as
// CommonJS, and must then refuse its second request.
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, describe, expect, it, vi } from 'vitest'
import { startPostgres } from '../support/postgres/server.js'
import { startRedis } from '../support/redis/servers.js'
import { packages, packAll, root, run, scratchFolder, tool, tools } from './tarballs.js'

const TIMEOUT = 240_000
const consumer = join(import.meta.dirname, 'consumer')
const scratch = scratchFolder()
let tarballs

/** Nest 12, Hono 5 and Commander 15 are ES modules only, which Jest can require under this flag. */
const needsModules = ({ apps }) => apps.some((app) => ['nest', 'hono', 'cli'].includes(app))

const withOwnDependencies = ({ name, dependencies = {} }) => [
  name,
  ...Object.keys(dependencies).filter((dependency) => dependency.startsWith('@spillway/')),
]

const projects = [
  ...Object.entries(packages).map(([folder, manifest]) => ({
    name: manifest.name,
    installs: withOwnDependencies(manifest),
    apps: [folder],
    importPrefix: '@spillway/',
  })),
  { name: root.name, installs: [root.name], apps: Object.keys(packages), importPrefix: `${root.name}/` },
]

const sourceOf = (app) => readFileSync(join(consumer, `${app}.ts`), 'utf8')

/** The apps' frameworks and clients, and their types, in the versions that the checkout is tested with. */
function peersOf(apps) {
  const peers = apps.flatMap((app) => Object.keys(packages[app].peerDependencies ?? {}))
  const wanted = [
    '@types/node',
    ...(apps.includes('nest') ? ['@types/express'] : []),
    ...peers,
    ...peers.map((peer) => `@types/${peer}`),
  ]
  const isImported = (name) => apps.some((app) => sourceOf(app).includes(` from '${name}'`))
  return Object.entries(tools).filter(([name]) => wanted.includes(name) || isImported(name))
}

async function install(folder, { installs, apps, importPrefix }) {
  const ours = installs.map((name) => [name, `file:${tarballs[name]}`])
  const dependencies = Object.fromEntries([...ours, ...peersOf(apps)])
  mkdirSync(join(folder, 'src'), { recursive: true })
  cpSync(join(consumer, 'project'), folder, { recursive: true })
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ private: true, dependencies }))
  for (const app of apps) {
    const source = sourceOf(app).replaceAll('@spillway/', importPrefix)
    for (const extension of ['mts', 'cts']) writeFileSync(join(folder, `src/${app}.${extension}`), source)
  }
  await run(folder, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund')
}

beforeAll(async () => {
  tarballs = await packAll(scratch)
  const redis = await startRedis()
  vi.stubEnv('REDIS_PORT', String(redis.port))
  const postgres = await startPostgres()
  vi.stubEnv('POSTGRES_CONNECTION', JSON.stringify(postgres.connection))
  return () => Promise.all([redis.stop(), postgres.stop()])
}, TIMEOUT)

describe.concurrent.each(projects)('$name, installed from its tarball', { timeout: TIMEOUT }, (project) => {
  const folder = join(scratch, project.name)
  const compile = (...flags) => run(folder, tool('tsc'), ...flags)
  let compiled

  beforeAll(async () => {
    await install(folder, project)
    // tsc emits despite type errors, so those fail only their own test.
    compiled = await compile('--module', 'nodenext').catch((error) => error.message)
  }, TIMEOUT)

  it('type-checks with nodenext resolution', () => {
    expect(compiled).toBe('')
  })

  it('type-checks with bundler resolution', async () => {
    // The root package has every package's declarations, so they need checking only there.
    const flags = ['--noEmit', '--skipLibCheck', String(project.name !== root.name)]
    expect(await compile('--module', 'preserve', '--moduleResolution', 'bundler', ...flags)).toBe('')
  })

  it.for([
    ['import', 'mjs'],
    ['require', 'cjs'],
  ])('answers 429 when loaded by %s', async ([, extension]) => {
    for (const app of project.apps) {
      const statuses = await run(folder, process.execPath, 'main.mjs', `./out/${app}.${extension}`)
      expect(JSON.parse(statuses)).toEqual([200, 429])
    }
  })

  it('answers 429 under Jest', async () => {
    const flags = ['--config', '{"transform":{}}', '--cacheDirectory', join(folder, '.cache'), '--json']
    const jest = [...(needsModules(project) ? ['--experimental-vm-modules'] : []), tool('jest')]
    const report = JSON.parse(await run(folder, process.execPath, ...jest, ...flags))
    expect(report.numPassedTests).toBe(project.apps.length)
  })
})
