import { globSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { marked } from 'marked'
import { checkout, pages } from './pages.js'

const COMMAND_PATTERN = /^(?:[A-Z_]+=\S+ )*(?:(?:npm|npx|node|curl) |\.ci\/run$)/
const SHELL_LANGUAGES = ['sh', 'bash', 'shell']
/** A block in one of these languages directly after a shell block is that block's output. */
const OUTPUT_LANGUAGES = ['text', 'sql']

const readText = (path) => readFileSync(join(checkout, path), 'utf8')

/** Splits `line` at `&&`, without its trailing comment. `expectedOutput` belongs to the last command. */
function parseLine(line, expectedOutput?) {
  const commands = line.replace(/\s+# .*/, '').split(' && ')
  return commands.map((command, index) => ({
    command,
    expectedOutput: index === commands.length - 1 ? expectedOutput : undefined,
  }))
}

function parseToken(token, nextToken) {
  if (token.type === 'codespan') return COMMAND_PATTERN.test(token.text) ? parseLine(token.text) : []
  if (token.type !== 'code') return []
  if (token.lang === 'console') {
    const entries = token.text.split(/^\$ /m).slice(1)
    return entries.flatMap((entry) => {
      const [line, ...outputLines] = entry.trimEnd().split('\n')
      return parseLine(line, outputLines.join('\n'))
    })
  }
  if (!SHELL_LANGUAGES.includes(token.lang)) return []
  const lines = token.text.split('\n').filter((line) => /^[^#]/.test(line))
  const output = OUTPUT_LANGUAGES.includes(nextToken?.lang) ? nextToken.text : undefined
  return lines.flatMap((line, index) => parseLine(line, index === lines.length - 1 ? output : undefined))
}

function parseMarkdown(markdown) {
  const tokens = []
  marked.walkTokens(marked.lexer(markdown), (token) => void (token.type !== 'space' && tokens.push(token)))
  return tokens.flatMap((token, index) => parseToken(token, tokens[index + 1]))
}

function parseComments(source) {
  const comments = source.match(/(?<=^\/\/ ).*/gm) ?? []
  return comments.filter((comment) => COMMAND_PATTERN.test(comment)).flatMap((comment) => parseLine(comment))
}

const collectCommands = (paths, parse) =>
  paths.flatMap((path) => parse(readText(path)).map((entry) => ({ path, ...entry })))
const findFiles = (pattern) => globSync(pattern, { cwd: checkout })

/** Each has `path`, `command` and, where the page shows it, `expectedOutput`. The changelog describes older versions. */
export const printedCommands = [
  ...collectCommands(
    [...pages.map(({ path }) => path), ...findFiles('examples/{*,standalone/*}/README.md')].filter(
      (path) => path !== 'CHANGELOG.md',
    ),
    parseMarkdown,
  ),
  ...collectCommands(findFiles('examples/*/src/*.ts'), parseComments),
]
