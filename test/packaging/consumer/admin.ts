import { createServer } from 'node:http'
import { createAdmin, dashboard, type Rule } from '@spillway/admin'
import { createLimiter } from '@spillway/core'

export function build() {
  const limiter = createLimiter({ rate: '1/h' })
  const admin = createAdmin(limiter)
  const board = dashboard([admin], { authorize: () => true })
  return createServer(async (request, response) => {
    if (request.url === '/limits') return board(request, response)
    const { allowed } = limiter.take('a')
    const rule: Rule = await admin.block('a', { for: '1h' })
    response.writeHead(allowed && rule.end ? 200 : 429).end()
  })
}
