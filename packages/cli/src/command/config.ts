import { existsSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { pathToFileURL } from 'node:url'
import { HTTP_OPTIONS } from '@spillway/core/internal'
import { InputError, getErrorMessage } from '../input-error.js'
import type { Limits } from '../replay/limits.js'

/** An app's options that have no meaning in a replay. */
const NOT_REPLAYED = ['store', 'shardBy', 'clock', 'address', ...HTTP_OPTIONS]

interface Config {
  readonly limits: Limits
  readonly ignored: readonly string[]
}

/** Loads a module's default export, or a JSON file: the options of `rateLimit`, or only its `limits` array. */
export async function loadConfig(path: string): Promise<Config> {
  if (!existsSync(path)) throw new InputError(`Cannot load ${path}: there is no such file.`)
  const exported = await load(path).catch((error: unknown) => {
    throw new InputError(`Cannot load ${path}: ${getErrorMessage(error)}`, { cause: error })
  })
  if (typeof exported !== 'object' || exported === null || Object.keys(exported).length === 0) {
    throw new InputError(
      `${path} must export the limits by default, as in: export default { rate: '10/min', capacity: 10 }`,
    )
  }
  const options = Object.entries(Array.isArray(exported) ? { limits: exported } : exported)
  return {
    limits: Object.fromEntries(options.filter(([name]) => !NOT_REPLAYED.includes(name))),
    ignored: NOT_REPLAYED.filter((name) => name in exported),
  }
}

async function load(path: string): Promise<unknown> {
  if (/\.json$/i.test(path)) return JSON.parse(new TextDecoder().decode(await readFile(path)))
  return ((await import(pathToFileURL(path).href)) as { default?: unknown }).default
}
