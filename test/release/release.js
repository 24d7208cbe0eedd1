// Builds a release from this repository's history.
import { execFileSync } from 'node:child_process'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { Rolldown } from 'tsdown'

const ROOT = join(import.meta.dirname, '../..')

const FIRST_EXPORTS = { core: 'createLimiter', redis: 'redisStore', postgres: 'postgresStore' }

/** `exports` names the function that the tests use from each package. */
const RELEASES = {
  '0.1.0': { commit: '2a5674c', exports: FIRST_EXPORTS },
  '0.2.0': {
    commit: '8787788',
    exports: { ...FIRST_EXPORTS, sqlite: 'sqliteStore', cluster: 'clusterStore', admin: 'createAdmin' },
  },
}

function archiveSources(commit, packageNames) {
  const directories = packageNames.map((name) => `packages/${name}/src`)
  try {
    return execFileSync('git', ['archive', commit, ...directories], {
      cwd: ROOT,
      stdio: 'pipe',
      maxBuffer: 1e8,
    })
  } catch (cause) {
    const fix = 'Run them in a git clone, after `git fetch --unshallow` if it is shallow.'
    throw new Error(`These tests build a release from commit ${commit}, which is missing. ${fix}`, { cause })
  }
}

/** Bundles the counterpart of `support/full-library.js` in `version` into a temporary directory: `{ url, remove }`. */
export async function buildRelease(version) {
  const { commit, exports } = RELEASES[version]
  const archive = archiveSources(commit, Object.keys(exports))
  const directory = mkdtempSync(join(tmpdir(), 'spillway-release-'))
  execFileSync('tar', ['-x', '-C', directory], { input: archive })

  const [entryFile, pageFile, outputFile] = ['entry.js', 'page.js', 'release.mjs'].map((name) =>
    join(directory, name),
  )
  const statements = Object.entries(exports).map(
    ([name, symbol]) => `export { ${symbol} } from '@spillway/${name}'`,
  )
  writeFileSync(entryFile, statements.join('\n'))
  // No test serves a release's dashboard, so its assets are not built.
  writeFileSync(pageFile, 'export default {}')

  function resolveId(id) {
    if (id === 'spillway:page') return pageFile
    const [, name, entry = 'index'] = /^@spillway\/(\w+)(?:\/(\w+))?$/.exec(id) ?? []
    return name && join(directory, `packages/${name}/src/${entry}.ts`)
  }
  await Rolldown.build({
    input: entryFile,
    platform: 'node',
    tsconfig: false,
    plugins: [{ name: 'release-sources', resolveId }],
    resolve: { modules: [join(ROOT, 'node_modules')] },
    output: { file: outputFile },
  })
  return {
    url: pathToFileURL(outputFile).href,
    remove: () => rmSync(directory, { recursive: true, force: true }),
  }
}
