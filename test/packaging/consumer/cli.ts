import { createServer } from 'node:http'
import { Readable } from 'node:stream'
import { readLog, replay } from '@spillway/cli'

export function build() {
  let log = ''
  return createServer(async (_request, response) => {
    log += '203.0.113.7 - - [17/May/2025:10:05:03 +0000] "GET / HTTP/1.1" 200 512\n'
    const { refused } = replay(await readLog([Readable.from([log])]), { rate: '1/h' })
    response.writeHead(refused > 0 ? 429 : 200).end()
  })
}
