import { spawnSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'

const root = join(import.meta.dirname, '../..')

/** Lints a package in which a.ts imports b.ts, and b.ts is `code`. */
function lint(code) {
  const cwd = mkdtempSync(join(tmpdir(), 'spillway-cycles-'))
  onTestFinished(() => rmSync(cwd, { recursive: true }))
  const src = join(cwd, 'packages/sample/src')
  mkdirSync(src, { recursive: true })
  writeFileSync(join(src, 'a.ts'), "import { b } from './b.js'\nexport class A { b = b }")
  writeFileSync(join(src, 'b.ts'), `${code}\nexport const b = 1`)
  const args = ['--config', join(root, '.dependency-cruiser.js'), 'packages']
  return spawnSync(join(root, 'node_modules/.bin/depcruise'), args, { cwd, encoding: 'utf8' })
}

test.each(["export { A } from './a.js'", "import type { A } from './a.js'"])('%s closes a cycle', (code) => {
  expect(lint(code)).toMatchObject({ status: 1, stdout: expect.stringContaining('no-import-cycle') })
})

test('imports that run one way pass', () => {
  expect(lint('')).toMatchObject({ status: 0, stdout: expect.stringContaining('2 modules') })
})
