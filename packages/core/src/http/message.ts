import { invalidOption } from '../options/errors.js'
import type { Decision } from '../limiter/decision.js'
import { andThen } from '../options/maybe-async.js'
import type { RefusalResponse } from './adapter.js'
import type { RequestFinisher } from './request-context.js'

/** Text, or a value to send as JSON. */
type Body = string | number | boolean | object | null

/** A function that returns nothing leaves the usual body. */
export type Message<Request> =
  | string
  | Readonly<Record<string, unknown>>
  | readonly unknown[]
  | ((request: Request, decision: Decision) => Body | undefined | PromiseLike<Body | undefined>)

type Content = Pick<RefusalResponse, 'type' | 'body' | 'bytes'>

/** Puts the `message` option in place of a refusal's body. */
export function withMessage<Request>(
  finish: RequestFinisher<Request>,
  message: Message<Request> | undefined,
): RequestFinisher<Request> {
  if (message === undefined) return finish
  const fixed = typeof message === 'function' ? undefined : toContent(message)
  return (requestContext, stepResult, decision) =>
    andThen(finish(requestContext, stepResult, decision), (action) => {
      if (action.kind !== 'answer') return action
      if (typeof message !== 'function') return { ...action, ...fixed }
      return andThen(message(requestContext.request, decision), (body) =>
        body === undefined ? action : { ...action, ...toContent(body) },
      )
    })
}

function toContent(value: unknown): Content {
  const [type, body] = typeof value === 'string' ? ['text/plain', value] : ['application/json', toJson(value)]
  return { type: `${type}; charset=utf-8`, body, bytes: Buffer.from(body) }
}

function toJson(value: unknown): string {
  const fix = 'Give text, a value that JSON can hold, or a function that returns one.'
  let json: string | undefined
  try {
    json = ArrayBuffer.isView(value) ? undefined : JSON.stringify(value)
  } catch (cause) {
    throw Object.assign(invalidOption('message', value, fix), { cause })
  }
  if (json === undefined) throw invalidOption('message', value, fix)
  return json
}
