import { type ArgumentsHost, Catch, type ExceptionFilter, HttpException } from '@nestjs/common'
import type { Decision } from '@spillway/core'
import type { RefusalResponse } from '@spillway/core/adapter'
import { adapter, sendRefusalResponse, type Reply } from './adapter.js'

/** A refusal, as exception filters see it. The response has its headers already. */
export class RateLimitException extends HttpException {
  readonly #refusal: RefusalResponse

  constructor(
    refusal: RefusalResponse,
    readonly decision: Decision,
  ) {
    // Refusals can be very frequent, and capturing a stack trace would dominate their cost.
    const { stackTraceLimit } = Error
    Error.stackTraceLimit = 0
    super((refusal.type.includes('json') ? JSON.parse(refusal.body) : refusal.body) as string, refusal.status)
    Error.stackTraceLimit = stackTraceLimit
    this.#refusal = refusal
    const { title } = Object(this.getResponse()) as { title?: unknown }
    if (typeof title === 'string') this.message = title
  }

  static getRefusal(exception: RateLimitException): RefusalResponse {
    return exception.#refusal
  }
}

/** A Socket.IO client or a WebSocket. */
interface Client {
  readonly readyState?: number
  send(text: string): void
  emit(event: string, data: unknown): void
}

/** Answers the refusals that none of the app's filters has caught. */
export class RefusalFilter implements ExceptionFilter<RateLimitException> {
  catch(exception: RateLimitException, host: ArgumentsHost): void {
    if (host.getType() === 'http') {
      const reply = host.getArgByIndex<Reply>(1)
      if (adapter.getResponseState(reply) === 'unsent')
        sendRefusalResponse(reply, RateLimitException.getRefusal(exception))
      return
    }
    const { message, decision } = exception
    const status = exception.getStatus()
    const details = {
      code: status >= 500 ? 'SERVICE_UNAVAILABLE' : 'TOO_MANY_REQUESTS',
      retryAfterMs: decision.retryAfterMs === Infinity ? null : decision.retryAfterMs,
    }
    if (host.getType() !== 'ws') throw Object.assign(new Error(message), { extensions: details })

    const client = host.getArgByIndex<Client>(0)
    const data = { status: 'error', message, ...details, cause: { pattern: host.switchToWs().getPattern() } }
    if (client.readyState === undefined) client.emit('exception', data)
    else client.send(JSON.stringify({ event: 'exception', data }))
  }
}

Catch(RateLimitException)(RefusalFilter)
