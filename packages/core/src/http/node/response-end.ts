import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Http2ServerResponse } from 'node:http2'
import { Socket } from 'node:net'

type Work = (status: number) => Promise<void>

export function onResponseFinish(request: IncomingMessage, response: ServerResponse, work: Work): void {
  if (!(request.socket instanceof Socket)) return deferFinishEvent(response, work)
  // HTTP/2 also finishes a response whose client has disconnected.
  response.once('finish', () => void (response.writableEnded && work(response.statusCode)))
}

/** As `onResponseFinish`, but not for an HTTP/2 response that was ended after its stream had closed, as one to HEAD can be. */
export function onResponseDelivered(request: IncomingMessage, response: ServerResponse, work: Work): void {
  if (request.httpVersionMajor !== 2) return onResponseFinish(request, response, work)
  const { stream } = response as unknown as Partial<Http2ServerResponse>
  let isClosedEarly = false
  stream?.prependOnceListener('close', () => (isClosedEarly = !response.writableEnded))
  onResponseFinish(request, response, async (status) => (isClosedEarly ? undefined : work(status)))
}

/** A serverless wrapper makes up its sockets, and its process is frozen as soon as it hears that the response is over. */
function deferFinishEvent(response: ServerResponse, work: Work): void {
  const emit = response.emit.bind(response)
  let working: Promise<void> | undefined
  // Named first, for the reason that recorder.ts gives.
  const holding = (event: string, ...args: unknown[]): boolean => {
    if (event === 'finish') working ??= work(response.statusCode)
    if (working === undefined || (event !== 'finish' && event !== 'close')) return emit(event, ...args)
    void working.then(() => emit(event, ...args))
    return true
  }
  response.emit = holding
}
