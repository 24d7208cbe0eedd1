import { createServer } from 'node:http'
import { createServer as createHttp2Server } from 'node:http2'
import byDefault, { queue, rateLimit, respond } from '@spillway/node'

export function build() {
  const limit = rateLimit({ rate: '1/h', key: (req) => req.headers.host })
  const server = createServer((req, res) => limit(req, res, () => res.end(String(req.rateLimit.remaining))))
  return server.on(
    'upgrade',
    async (req, socket) => void ((await limit.upgrade(req, socket)) && socket.destroy()),
  )
}

export const overHttp2 = () => {
  const limit = byDefault({
    onLimit: [queue(), respond((_req, res, _next, decision) => res.end(String(decision.resetMs)))],
  })
  return createHttp2Server((req, res) => limit(req, res, () => res.end(String(req.rateLimit.remaining))))
}

// @ts-expect-error Option functions get Node's request, not `any`.
export const misconfigured = () => rateLimit({ key: (req) => req.nonsense })
