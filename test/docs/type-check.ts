// Each sample is a module of its own, in one program with the built packages. A name that a sample uses without
// declaring it comes from prelude/, in the version for the sample's framework.
import { join } from 'node:path'
import ts from 'typescript'
import { checkout } from './pages.js'

const EXTENSIONS = {
  ts: 'ts',
  typescript: 'ts',
  mts: 'mts',
  cts: 'cts',
  js: 'js',
  javascript: 'js',
  mjs: 'mjs',
  cjs: 'cjs',
}
const FRAMEWORKS = ['express', 'koa', 'fastify', 'nest', 'hono']

const base = ts.readConfigFile(join(checkout, 'tsconfig.base.json'), ts.sys.readFile).config.compilerOptions
const { options } = ts.convertCompilerOptionsFromJson(
  {
    ...base,
    allowJs: true,
    checkJs: true,
    noEmit: true,
    experimentalDecorators: true,
    verbatimModuleSyntax: false,
    moduleDetection: 'force',
  },
  checkout,
)
const parse = (name, text) => ts.createSourceFile(name, text, ts.ScriptTarget.Latest)

export const isSample = ({ language }) => Object.hasOwn(EXTENSIONS, language)

function descendants(node, found = []) {
  ts.forEachChild(node, (child) => void descendants(child, found))
  found.push(node)
  return found
}

/** The names that a module's own top-level statements bind. */
function declaredNames(source) {
  const namesOf = (node) => {
    if (ts.isIdentifier(node)) return [node.text]
    const parts = [node.declarationList, node.importClause, node.exportClause, node.namedBindings, node.name]
    return [...parts, ...(node.declarations ?? node.elements ?? [])].filter(Boolean).flatMap(namesOf)
  }
  return source.statements.flatMap(namesOf)
}

const preludes = Object.fromEntries(
  ['common', ...FRAMEWORKS].map((name) => {
    const path = join(import.meta.dirname, `prelude/${name}.ts`)
    const source = parse(path, ts.sys.readFile(path))
    const isExported = (node) => ts.isExportDeclaration(node) || ts.getModifiers(node)?.length > 0
    return [name, { path, names: declaredNames({ statements: source.statements.filter(isExported) }) }]
  }),
)

/** The one framework that the imports name, or else the nearest heading, or else the path. Express by default. */
function frameworkOf({ code, headings, path }) {
  const imports = ts.preProcessFile(code, true, true).importedFiles.map(({ fileName }) => fileName)
  const named = [imports.join(), ...headings.toReversed(), path]
    .map((text) => FRAMEWORKS.filter((name) => text.toLowerCase().includes(name)))
    .find((names) => names.length === 1)
  return named?.[0] ?? 'express'
}

/** The imports go last, so that the sample keeps its line numbers. */
function withPrelude(sample) {
  const source = parse('sample.ts', sample.code)
  const missing = new Set(descendants(source).flatMap((node) => (ts.isIdentifier(node) ? node.text : [])))
  for (const name of declaredNames(source)) missing.delete(name)
  const imports = [preludes[frameworkOf(sample)], preludes.common].flatMap(({ path, names }) =>
    names
      .filter((name) => missing.delete(name))
      .map((name) => `import { ${name} } from ${JSON.stringify(path.replace(/\.ts$/, '.js'))}`),
  )
  return [sample.code, ...imports].join('\n')
}

/** Whatever would make the check empty. */
function loopholes(source, checker) {
  const isUntyped = (node) =>
    (ts.isImportSpecifier(node) || ts.isImportClause(node) || ts.isVariableDeclaration(node)) &&
    node.name !== undefined &&
    ts.isIdentifier(node.name) &&
    checker.getTypeAtLocation(node.name) === checker.getAnyType()
  return [
    ...[...source.text.matchAll(/@ts-(ignore|expect-error|nocheck)/g)].map((match) => ({
      start: match.index,
      messageText: `${match[0]} is not allowed.`,
    })),
    ...descendants(source)
      .filter((node) => node.kind === ts.SyntaxKind.AnyKeyword || isUntyped(node))
      .map((node) => ({ start: node.getStart(), messageText: `'${node.getText()}' has the type any.` })),
  ]
}

/** Returns the faults of the samples and of the prelude, each as `page:line: message`. */
export function typeCheck(samples) {
  const files = new Map(
    samples.map((sample, index) => [
      join(import.meta.dirname, `sample-${index}.${EXTENSIONS[sample.language]}`),
      sample,
    ]),
  )
  const host = ts.createCompilerHost(options)
  host.readFile = (name) => (files.has(name) ? withPrelude(files.get(name)) : ts.sys.readFile(name))
  const roots = [...Object.values(preludes).map(({ path }) => path), ...files.keys()]
  const program = ts.createProgram(roots, options, host)

  return roots.flatMap((name) => {
    const source = program.getSourceFile(name)
    const { path, line } = files.get(name) ?? { path: name, line: 1 }
    return [
      ...program.getSyntacticDiagnostics(source),
      ...program.getSemanticDiagnostics(source),
      ...loopholes(source, program.getTypeChecker()),
    ].map(({ start, messageText }) => {
      const offset = source.getLineAndCharacterOfPosition(start).line
      return `${path}:${line + offset}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`
    })
  })
}
