// A polite crawler: it stays on one site, asks for each page once, and slows down when the site says so.
import { limitedFetch } from '@spillway/traffic'

export interface CrawlOptions {
  rate?: string
  maxPages?: number
}

/** Returns the status of each page that links lead to from `start`. */
export async function crawl(
  start: string,
  { rate = '1/s', maxPages = 100 }: CrawlOptions = {},
): Promise<Map<string, number>> {
  // A capacity of 1 allows no burst: requests leave evenly, however many links a page has.
  const politeFetch = limitedFetch({ rate, capacity: 1, maxWait: '1h' })
  const { origin, href } = new URL(start)
  const seen = new Set<string>()
  const statuses = new Map<string, number>()

  async function visit(url: string): Promise<void> {
    if (seen.has(url) || seen.size >= maxPages) return
    seen.add(url)
    // A redirect is followed like a link, so that it too is paced and stays on the site.
    const response = await politeFetch(url, {
      redirect: 'manual',
      headers: { 'user-agent': 'example-crawler' },
    })
    statuses.set(url, response.status)
    const links = (await linksOf(response))
      .filter((link) => URL.canParse(link, url))
      .map((link) => new URL(link, url))
      .filter((link) => link.origin === origin)
    await Promise.all(links.map((link) => visit(origin + link.pathname + link.search)))
  }

  try {
    await visit(href)
    return statuses
  } finally {
    await politeFetch.close()
  }
}

/** A real crawler would use an HTML parser, and read robots.txt first. */
async function linksOf(response: Response): Promise<string[]> {
  const page = await response.text()
  const location = response.headers.get('location')
  if (location !== null) return [location]
  return response.ok ? Array.from(page.matchAll(/<a href="([^"]*)"/g), ([, link = '']) => link) : []
}
