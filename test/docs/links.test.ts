import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { checkout, pages, parsePage } from './pages.js'

function resolves(page, href) {
  const [file, anchor] = href.split('#').map(decodeURIComponent)
  const path = file === '' ? page.path : join(dirname(page.path), file)
  if (anchor === undefined) return existsSync(join(checkout, path))
  return [page, ...pages].find((other) => other.path === path)?.anchors.includes(anchor) === true
}

const brokenLinks = (page) =>
  page.links
    .filter(({ href }) => !URL.canParse(href) && !resolves(page, href))
    .map(({ line, href }) => `${page.path}:${line}: ${href}`)

describe('the relative links of the manual', () => {
  it('lead to a file, and to a heading in it', () => {
    expect(pages.flatMap(brokenLinks)).toEqual([])
  })

  it("are absent from a package's README, which a registry shows alone", () => {
    const links = pages.filter(({ path }) => path.startsWith('packages/')).flatMap((page) => page.links)
    expect(links.filter(({ href }) => !URL.canParse(href) && !href.startsWith('#'))).toEqual([])
  })

  it('would fail on a missing page or heading', () => {
    const markdown = '# `A` b\n\n[1](#a-b) [2](absent.md)\n\n| c |\n| - |\n| [3](options.md#absent) |'
    expect(brokenLinks(parsePage('docs/faulty.md', markdown))).toEqual([
      'docs/faulty.md:3: absent.md',
      'docs/faulty.md:7: options.md#absent',
    ])
  })
})
