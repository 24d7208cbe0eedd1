import { readdirSync, readFileSync } from 'node:fs'
import js from '@eslint/js'
import { defineConfig } from 'eslint/config'
import globals from 'globals'
import typescript from 'typescript-eslint'

/** The entry points of core that each package may use, besides the public one. */
const coreEntries = {
  express: ['adapter'],
  fastify: ['adapter'],
  koa: ['adapter'],
  nest: ['adapter'],
  hono: ['adapter'],
  fetch: ['adapter'],
  node: ['adapter'],
  redis: ['driver'],
  postgres: ['driver'],
  sqlite: ['driver'],
  cluster: ['driver', 'internal'],
  traffic: ['internal'],
  admin: ['internal'],
  cli: ['internal'],
}

/** A package's directories, lowest first. */
const layers = {
  core: [
    'options',
    'platform',
    'algorithms',
    'keys',
    'stores',
    'limiter',
    'features',
    'setup',
    'http',
    'conformance',
  ],
  admin: ['fleet', 'rules', 'top', 'admin', 'dashboard'],
  cli: ['log', 'replay', 'report', 'command'],
}

/** Keeps core's http/ usable by an adapter that has no Node objects. */
const nodeObjects = {
  regex: '^node:(https?|http2|net|tls|stream)(/|$)|^\\..*/node/',
  message: "Only http/node/ may know Node's requests, responses and sockets. Ask the adapter.",
}

const features = readdirSync(new URL('packages/core/src/features', import.meta.url))

/** Keeps core's features independent of each other. */
const otherFeatures = {
  regex: `^(\\.\\./)+(features/)?(${features.join('|')})/`,
  message:
    'A feature may not import another feature. Use an interface in limiter/, and connect them in setup/.',
}

const MAX_DIRECTORY_DEPTH = 3

const restrictImports = (files, patterns) => ({
  files: [files],
  rules: { 'no-restricted-imports': ['error', { patterns }] },
})

function createImportRules(name) {
  const manifest = readFileSync(new URL(`packages/${name}/package.json`, import.meta.url), 'utf8')
  const { dependencies, peerDependencies } = JSON.parse(manifest)
  const libraries = Object.keys({ ...dependencies, ...peerDependencies })
  const allowed = [
    ...libraries.filter((library) => !library.startsWith('@spillway/')),
    ...(name === 'hono' ? ['hono/route', 'hono/utils/stream'] : []),
    ...(name === 'admin' ? ['spillway:page'] : []),
    ...(name === 'core' ? [] : ['@spillway/core']),
    ...(coreEntries[name] ?? []).map((entry) => `@spillway/core/${entry}`),
  ]
  const outside = {
    regex: `^(?!\\.|node:|(${allowed.join('|')})$)`,
    message: `${name} may import only node: modules and ${allowed.join(', ')}.`,
  }
  const layerRules = (layers[name] ?? []).flatMap((layer, index, all) => {
    const directory = `packages/${name}/src/${layer}`
    const patterns = [
      outside,
      ...all.slice(index + 1).map((above) => ({
        regex: `^(\\.\\./)+${above}/`,
        message: `${layer}/ lies below ${above}/ and may not import it.`,
      })),
    ]
    if (directory === 'packages/core/src/features')
      return [
        restrictImports(`${directory}/**`, patterns),
        restrictImports(`${directory}/*/**`, [...patterns, otherFeatures]),
      ]
    if (directory !== 'packages/core/src/http') return restrictImports(`${directory}/**`, patterns)
    return [
      restrictImports(`${directory}/**`, [...patterns, nodeObjects]),
      restrictImports(`${directory}/node/**`, patterns),
    ]
  })
  return [restrictImports(`packages/${name}/src/**`, [outside]), ...layerRules]
}

/** A file that lies `depth` directories below its src may import through at most `depth` parent directories. */
function createPathRules(depth) {
  const selectParentPaths = (steps, rest) => `[source.value=/^(\\.\\.\\x2F){${steps}}${rest}/]`
  const restrictions = [
    { selector: selectParentPaths(depth + 1, ''), message: 'A relative path may not leave src.' },
    {
      selector: ':matches(ImportExpression[source.type="Literal"], TSImportType)',
      message: 'Use an import declaration, which the import rules can see.',
    },
  ]
  if (depth > 0) {
    restrictions.push({
      selector: selectParentPaths(depth, '(index|adapter|driver|internal|testing)\\.js$'),
      message: "A directory may not import its package's entry points.",
    })
  }
  return {
    files: [`{packages,examples}/*/src/${'*/'.repeat(depth)}**/*.ts`],
    rules: { 'no-restricted-syntax': ['error', ...restrictions] },
  }
}

const importDirectionRules = [
  readdirSync(new URL('packages', import.meta.url)).flatMap(createImportRules),
  Array.from({ length: MAX_DIRECTORY_DEPTH + 1 }, (_, depth) => createPathRules(depth)),
  restrictImports('examples/*/src/**', [
    { group: ['@spillway/core/*'], message: 'An example uses only the public API.' },
  ]),
]

export default defineConfig(
  { ignores: ['**/dist/', '**/.next/'] },
  js.configs.recommended,
  typescript.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreUsingDeclarations: true }] } },
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['{packages,examples}/*/src/**/*.ts', 'packages/admin/page/*.ts'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-confusing-void-expression': [
        'error',
        { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
      ],
      // The build writes declarations without the type checker, so an export needs its annotation.
      '@typescript-eslint/no-unnecessary-type-annotations': 'off',
      // Adapters take Node's and the Fetch API's objects by their shape.
      '@typescript-eslint/no-unsafe-class-instance-assignment': 'off',
      '@typescript-eslint/no-extraneous-class': ['error', { allowWithDecorator: true }],
      // Under noUncheckedIndexedAccess, `!` marks an index that is known to be in range.
      '@typescript-eslint/no-non-null-assertion': 'off',
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
    },
  },
  importDirectionRules,
)
