// For frameworks whose handlers are `(req, res, next)` on Node's own objects.
import type { ServerResponse } from 'node:http'
import type { RefusalResponse, AdapterAction } from '../adapter.js'
import type { HttpLimiter } from '../http-limiter.js'
import { runHandler } from '../run-handler.js'
import { trackHandler } from './handler-run.js'

/** If it returns the handler's promise, a slot is held until that settles. */
export type Next = (error?: unknown) => unknown

export function runMiddleware<Request extends object, Response extends ServerResponse>(
  httpLimiter: HttpLimiter<Request, Response>,
  request: Request,
  response: Response,
  next: Next,
): void {
  const action = httpLimiter.check(request, response)
  if (action instanceof Promise)
    action.then((ready) => executeAction(ready, request, response, next)).catch(next)
  else executeAction(action, request, response, next)
}

function executeAction(action: AdapterAction, request: object, response: ServerResponse, next: Next): void {
  switch (action.kind) {
    case 'pass':
      return void trackHandler(response, next)
    case 'error':
      return void next(action.error)
    case 'answer':
      return sendRefusal(response, action)
    case 'replay':
      return sendReplay(response, action.body)
    case 'handler':
      return void runHandler(() => action.handler(request, response, next, action.decision)).catch(next)
    case 'gone':
      return
  }
}

export function sendRefusal(
  response: ServerResponse,
  { status, headers, type, body, bytes }: RefusalResponse,
): void {
  response.statusCode = status
  for (const [name, value] of headers) response.setHeader(name, value)
  response.setHeader('Content-Type', type)
  response.setHeader('Content-Length', bytes.length)
  response.end(body)
}

export function sendReplay(response: ServerResponse, body: string | Buffer): void {
  response.statusCode = 200
  response.end(body)
}

/** Where there is no error handler to take it: answers 500, or the error's own status, and tells the limiter's listeners. */
export function sendFailure<Request extends object, Response>(
  httpLimiter: HttpLimiter<Request, Response>,
  response: ServerResponse,
  error: unknown,
): void {
  httpLimiter.engine.reporter.reportOptionError('rateLimit', error)
  if (response.writableEnded) return
  if (response.headersSent) return void response.destroy()
  const { status } = error as { status?: unknown }
  response.statusCode = typeof status === 'number' && status >= 400 && status < 600 ? status : 500
  response.end()
}
