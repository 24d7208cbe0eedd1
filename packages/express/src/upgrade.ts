import type { IncomingMessage } from 'node:http'
import type { Duplex } from 'node:stream'
import { type HttpLimiter, checkUpgrade, runMiddleware, sendFailure } from '@spillway/core/adapter'
import type { Application, Express, Request, Response } from 'express'

/** The app that answers the server's other requests, unless something such as Socket.IO has wrapped it. */
export function getApp({ socket }: IncomingMessage): Application | undefined {
  const listeners = socket.server?.listeners('request')
  return listeners?.find((listener) => 'request' in listener && 'response' in listener) as
    Application | undefined
}

/** Makes the request an Express one, so that option functions and the app's proxy settings work on it. */
export async function limitUpgrade(
  httpLimiter: HttpLimiter<Request, Response>,
  raw: IncomingMessage,
  socket: Duplex,
  given: Application | undefined,
): Promise<boolean> {
  // eslint-disable-next-line no-restricted-syntax -- nothing else needs Express itself, which a bundle may not hold.
  const app = (given ?? (await import('express')).default()) as Express
  return checkUpgrade(raw, socket, (response, proceed) => {
    const req = Object.setPrototypeOf(raw, app.request) as Request
    const res = Object.assign(Object.setPrototypeOf(response, app.response) as Response, { locals: {} })
    Object.assign(req, { res, originalUrl: req.url })
    // Express 4 leaves the query to a middleware.
    if (!('query' in app.request)) req.query = parseQuery(req)
    runMiddleware(httpLimiter, req, res, (error) =>
      error ? sendFailure(httpLimiter, res, error) : proceed(),
    )
  })
}

function parseQuery({ app, url }: Request): Request['query'] {
  const parse = app.get('query parser fn') as (text: string) => Request['query']
  return parse(/\?(.*)/.exec(url)?.[1] ?? '')
}
