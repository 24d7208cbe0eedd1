import { readdirSync, readFileSync } from 'node:fs'
import { defineConfig } from 'tsdown'
import { pagePlugin } from './scripts/page-plugin.js'

// Each subpath in a package's `exports` is built from the source file of the same name.
function entries(name) {
  const { exports } = JSON.parse(readFileSync(`packages/${name}/package.json`, 'utf8'))
  return Object.values(exports).flatMap((target) =>
    target.import ? [target.import.replace('./dist', 'src').replace('.mjs', '.ts')] : [],
  )
}

const ADAPTERS = ['express', 'koa', 'fastify', 'hono', 'fetch', 'node']

/** Moves a declaration file's exports into a namespace on one function. */
function exportedAsFunction(code) {
  const [inline, list] = [
    /^export ((?:declare )?(const|function|interface|type) (\w+))/gm,
    /^export \{(.*)\};$/m,
  ]
  const names = code
    .matchAll(inline)
    .map(([, , kind, name]) => (/interface|type/.test(kind) ? `type ${name}` : name))
  return [
    code.replace(inline, '$1').replace(list, ''),
    'declare function spillway(...args: Parameters<typeof rateLimit>): ReturnType<typeof rateLimit>;',
    `declare namespace spillway { export { ${[...names, list.exec(code)[1]].join(', ')} }; }`,
    'export = spillway;',
  ].join('\n')
}

// Middleware is loaded as `const rateLimit = require(…)`, so in CommonJS an adapter is its default export, with
// the named ones as properties.
const callableCommonJs = {
  name: 'callable-commonjs',
  generateBundle(_options, { 'index.cjs': code, 'index.d.cts': types }) {
    if (code) code.code += '\nmodule.exports = Object.assign(exports.default, exports);\n'
    if (types) types.code = exportedAsFunction(types.code)
  },
}

export default defineConfig(
  readdirSync('packages').map((name) => ({
    cwd: `packages/${name}`,
    entry: entries(name),
    plugins: name === 'admin' ? [pagePlugin] : [],
    format: ['esm', 'cjs'],
    dts: { generator: 'oxc' },
    outputOptions: { exports: 'named', plugins: ADAPTERS.includes(name) ? [callableCommonJs] : [] },
    checks: { legacyCjs: false, pluginTimings: false },
    failOnWarn: true,
  })),
)
