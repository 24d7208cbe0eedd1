import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import GithubSlugger from 'github-slugger'
import { marked } from 'marked'

export const checkout = join(import.meta.dirname, '../..')

const plainText = (token) => (token.tokens ? token.tokens.map(plainText).join('') : token.text)

/** A page's code blocks, links and anchors. Each block knows its first line, and the headings above it. */
export function parsePage(path, markdown) {
  const page = { path, blocks: [], links: [], anchors: [] }
  const slugger = new GithubSlugger()
  let headings = []
  let line = 1

  for (const block of marked.lexer(markdown)) {
    const lines = block.raw.split('\n')
    let searched = 0
    // Tokens carry no position, and nested ones have lost their indentation: each is found by its first line.
    const lineOf = (token) => {
      const [first] = token.raw.split('\n')
      const index = lines.findIndex((text, at) => at >= searched && text.includes(first.trim()))
      if (token.type === 'code') searched = index + token.raw.trimEnd().split('\n').length
      return line + Math.max(index, 0)
    }
    marked.walkTokens([block], (token) => {
      if (token.type === 'heading') {
        headings = [...headings.slice(0, token.depth - 1), plainText(token)]
        page.anchors.push(slugger.slug(plainText(token)))
      } else if (token.type === 'code') {
        const [language] = (token.lang ?? '').toLowerCase().split(/\s/)
        page.blocks.push({ path, line: lineOf(token) + 1, language, code: token.text, headings })
      } else if (token.type === 'link' || token.type === 'image') {
        page.links.push({ line: lineOf(token), href: token.href })
      }
    })
    line += lines.length - 1
  }
  return page
}

const filesIn = (folder, options) =>
  readdirSync(join(checkout, folder), options).map((name) => join(folder, name))

export const pages = [
  ...filesIn('.'),
  ...filesIn('docs', { recursive: true }),
  ...filesIn('packages').flatMap((folder) => filesIn(folder)),
]
  .filter((path) => path.endsWith('.md'))
  .map((path) => parsePage(path, readFileSync(join(checkout, path), 'utf8')))
