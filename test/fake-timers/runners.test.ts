// Each runner gets its recipe from docs/testing.md, and the scenarios with the fakes that the recipe installs.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import ts from 'typescript'
import { afterAll, describe, expect, it } from 'vitest'
import { pages } from '../docs/pages.js'
import { run, tool } from '../packaging/tarballs.js'

const SCENARIO_COUNT = 18
const { blocks } = pages.find(({ path }) => path === 'docs/testing.md')
const sampleUnder = (heading) => blocks.find(({ headings }) => headings.at(-1) === heading).code

// Inside the checkout, so that the files find `spillway` and its dependencies.
const folder = mkdtempSync(join(import.meta.dirname, 'run-'))
afterAll(() => rmSync(folder, { recursive: true }))

const passedIn = (json) => JSON.parse(json).numPassedTests

const runners = [
  {
    name: 'Vitest',
    file: 'app.test.mjs',
    timers: '{ install: () => INSTALL, advance: vi.advanceTimersByTimeAsync, remove: vi.useRealTimers }',
    async countPassed(cwd) {
      const flags = [
        '--config=none.mjs',
        '--reporter=json',
        '--outputFile=report.json',
        '--testTimeout=30000',
      ]
      await run(cwd, tool('vitest'), 'run', ...flags)
      return passedIn(readFileSync(join(cwd, 'report.json'), 'utf8'))
    },
  },
  {
    name: 'Jest',
    file: 'app.test.cjs',
    timers: '{ install: () => INSTALL, advance: jest.advanceTimersByTimeAsync, remove: jest.useRealTimers }',
    async countPassed(cwd) {
      const config = {
        rootDir: cwd,
        testRegex: 'test.cjs',
        transform: {},
        testTimeout: 30_000,
        cacheDirectory: join(cwd, 'cache'),
      }
      return passedIn(
        await run(cwd, tool('jest'), '--json', '--forceExit', '--config', JSON.stringify(config)),
      )
    },
  },
  {
    name: 'node:test',
    file: 'app.test.mjs',
    timers: `((t) => ({
      install: () => INSTALL, advance: (ms) => t.mock.timers.tick(ms), remove: () => t.mock.timers.reset(),
    }))(test)`,
    countPassed: async (cwd) =>
      Number(/# pass (\d+)/.exec(await run(cwd, process.execPath, '--test-reporter=tap', 'app.test.mjs'))[1]),
  },
]

describe.each(runners)('the fake timers of $name', ({ name, file, timers, countPassed }) => {
  it('drive refills, queues and the cache', { timeout: 120_000 }, async () => {
    const recipe = sampleUnder(name)
    const [install] = /\S+(useFakeTimers|enable)\(.*/.exec(recipe)
    const source = [
      sampleUnder('Testing your limits'),
      recipe,
      "import defineTests from '../../scenarios.cjs'",
      `defineTests(test, ${timers.replace('INSTALL', install)})`,
    ].join('\n')
    const module = file.endsWith('.cjs') ? ts.ModuleKind.CommonJS : ts.ModuleKind.ESNext
    const cwd = join(folder, name.replace(':', '-'))
    mkdirSync(cwd)
    writeFileSync(join(cwd, 'none.mjs'), 'export default {}')
    writeFileSync(join(cwd, file), ts.transpile(source, { module, target: ts.ScriptTarget.ES2022 }))
    expect(await countPassed(cwd)).toBe(SCENARIO_COUNT + 1)
  })
})
