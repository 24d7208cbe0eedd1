import { readdirSync, readFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { afterEach, describe, expect, it } from 'vitest'
import { checkout, pages } from './pages.js'
import { runExample } from './run-example.js'

const forwarded = { headers: { 'x-forwarded-for': '203.0.113.7' } }
const CIRCUMSTANCES = {
  SPILLWAY_CACHE_HEADER: { requests: 7, headersOf: (sent) => ({ 'x-nonce': sent }) },
  SPILLWAY_LIMITER_PER_REQUEST: { requests: 2 },
  SPILLWAY_SLOT_DROPPED: { collectsGarbage: true },
  SPILLWAY_PROXY_TRUSTS_ALL: forwarded,
  SPILLWAY_PROXY_UNTRUSTED: forwarded,
  SPILLWAY_NO_ADDRESS: { ...forwarded, onUnixSocket: true },
}

// Examples run in this process, and that of SPILLWAY_UNSUPPORTED_RUNTIME deletes this method.
const getOrInsert = Object.getOwnPropertyDescriptor(Map.prototype, 'getOrInsert')
afterEach(() => void Object.defineProperty(Map.prototype, 'getOrInsert', getOrInsert))

const documented = pages
  .filter(({ path }) => dirname(path) === 'docs/errors')
  .map(({ path, blocks }) => ({
    code: basename(path, '.md'),
    message: blocks.find(({ language }) => language === 'text').code,
    wrong: blocks.find(({ headings }) => headings.at(-1) === 'Wrong').code,
    right: blocks.find(({ headings }) => headings.at(-1) === 'Right').code,
  }))

function codesInSource() {
  const files = readdirSync(join(checkout, 'packages')).flatMap((name) => {
    const folder = join(checkout, 'packages', name, 'src')
    return readdirSync(folder, { recursive: true }).map((file) => join(folder, file))
  })
  const sources = files.filter((file) => file.endsWith('.ts')).map((file) => readFileSync(file, 'utf8'))
  return [...new Set(sources.flatMap((source) => source.match(/(?<=')SPILLWAY_[A-Z_]+(?=')/g) ?? []))].sort()
}

describe('the error and warning codes', () => {
  it('each have a page, and no page outlives its code', () => {
    expect(documented.map(({ code }) => code).sort()).toEqual(codesInSource())
  })

  it('are each in the index', () => {
    const links = pages.find(({ path }) => path === 'docs/errors.md').links.map(({ href }) => href)
    expect(links).toEqual(expect.arrayContaining(codesInSource().map((code) => `errors/${code}.md`)))
  })
})

describe.each(documented)('the page of $code', ({ code, message, wrong, right }) => {
  it('shows the message that its wrong example causes', async () => {
    const fault = (await runExample(wrong, CIRCUMSTANCES[code])).find((each) => each.code === code)
    const [withoutStack] = fault.message.split('\n')
    expect(message).toBe(withoutStack)
  })

  it('has a right example that causes none', async () => {
    expect(await runExample(right, CIRCUMSTANCES[code])).toEqual([])
  })
})
