import { readFileSync } from 'node:fs'
import { publint } from 'publint'
import { beforeAll, describe, expect, it } from 'vitest'
import { packages, packAll, root, run, scratchFolder, tool } from './tarballs.js'

const scratch = scratchFolder()
let tarballs

beforeAll(async () => {
  tarballs = await packAll(scratch)
}, 120_000)

describe.concurrent.each(Object.values(packages).map(({ name }) => name))(
  '%s',
  { timeout: 120_000 },
  (name) => {
    it('satisfies publint', async () => {
      const tarball = new Uint8Array(readFileSync(tarballs[name])).buffer
      const { messages } = await publint({ pack: { tarball }, level: 'warning' })
      expect(messages).toEqual([])
    })

    it('has the right types under every module resolution', async () => {
      const report = await run(scratch, tool('attw'), tarballs[name], '--no-definitely-typed')
      expect(report).toContain('No problems found')
    })
  },
)

describe.each(Object.entries(packages))('the manifest of %s', (folder, manifest) => {
  it("has the root's version, and asks for that version of its siblings", () => {
    expect(manifest.version).toBe(root.version)
    for (const [name, range] of Object.entries(manifest.dependencies ?? {})) {
      if (name.startsWith('@spillway/')) expect(range).toBe(root.version)
    }
  })

  it('is packed with a README and the licence', async () => {
    const files = (await run(scratch, 'tar', '-tzf', tarballs[manifest.name])).split('\n')
    expect(files).toEqual(expect.arrayContaining(['package/README.md', 'package/LICENSE']))
  })
})

describe('the root package', () => {
  it.each(Object.entries(packages))('exports %s and installs what it depends on', (folder, manifest) => {
    expect(root.exports).toHaveProperty([`./${folder}`])
    for (const [name, range] of Object.entries(manifest.dependencies ?? {})) {
      expect(root.dependencies[name]).toBe(
        name.startsWith('@spillway/') ? name.replace('@spillway', 'file:packages') : range,
      )
    }
  })
})
