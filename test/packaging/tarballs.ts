import { execFile } from 'node:child_process'
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { afterAll } from 'vitest'

const checkout = join(import.meta.dirname, '../..')
const manifestOf = (folder) => JSON.parse(readFileSync(join(checkout, folder, 'package.json'), 'utf8'))

export const root = manifestOf('.')
export const tools = manifestOf('tools').devDependencies

/** The manifest of each package, by the name of its folder. */
export const packages = Object.fromEntries(
  readdirSync(join(checkout, 'packages')).map((folder) => [folder, manifestOf(`packages/${folder}`)]),
)

/** Resolves with a command's output. A failure carries the output too, since tsc and attw explain there. */
export async function run(cwd, command, ...args) {
  try {
    return (await promisify(execFile)(command, args, { cwd })).stdout
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`, { cause: error })
  }
}

/** The path of a command that the checkout has installed. */
export const tool = (name) => join(checkout, 'node_modules/.bin', name)

/** A folder outside the checkout, removed after the test file. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'spillway-packaging-'))
  afterAll(() => rmSync(folder, { recursive: true, force: true }), 60_000)
  return folder
}

/** Packs the root and every package as built, and resolves with the tarballs' paths by package name. */
export async function packAll(folder) {
  const sources = ['.', ...Object.keys(packages).map((name) => `./packages/${name}`)]
  const flags = ['--json', '--ignore-scripts', '--pack-destination', folder]
  const packed = JSON.parse(await run(checkout, 'npm', 'pack', ...flags, ...sources))
  return Object.fromEntries(packed.map(({ name, filename }) => [name, join(folder, filename)]))
}
