import { createServer } from 'node:http'
import byDefault, { rateLimit, respond } from '@spillway/fetch'

export function build() {
  const limit = rateLimit({ rate: '1/h', address: (_request, peer: string) => peer })
  const handle = limit(async (_request, peer: string) => new Response(peer))
  return createServer(async (req, res) => {
    const { status } = await handle(new Request('http://localhost'), String(req.socket.remoteAddress))
    res.writeHead(status).end()
  })
}

export async function middleware(request: Request) {
  const onLimit = respond(({ url }, decision) => Response.json([url, decision.retryAfterMs]))
  const { response, headers, decision } = await byDefault({ trustProxy: 1, onLimit }).check(request)
  return response ?? Response.json(decision.remaining, { headers })
}

// @ts-expect-error Option functions get a Request, not `any`.
export const misconfigured = () => rateLimit({ key: (request) => request.nonsense })
