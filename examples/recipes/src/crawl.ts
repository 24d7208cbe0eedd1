import { crawl } from './crawler.js'

const start = process.argv[2] ?? ''

if (URL.canParse(start)) {
  for (const [url, status] of await crawl(start)) console.log(status, url)
} else {
  console.error('Give the URL to start from, as in: node crawl.js http://127.0.0.1:3000/demo/')
  process.exitCode = 1
}
