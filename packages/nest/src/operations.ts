// A GraphQL field or a gateway's message is charged as a request of its own, which inherits from the real one.
import { type IncomingMessage, ServerResponse } from 'node:http'
import type { ExecutionContext } from '@nestjs/common'
import type { HttpAdapterHost } from '@nestjs/core'
import { SpillwayError } from '@spillway/core'
import { type NestRequest, OPERATION, type Operation, type Reply } from './adapter.js'
import { type Client, getConnection, getHandshake } from './connections.js'
import { getGraphqlSource, type GraphqlContext } from './graphql-context.js'
import { createRequestView } from './request-view.js'

export interface Subject {
  readonly request: NestRequest
  readonly reply: Reply
}

interface FieldInfo {
  readonly parentType: { readonly name: string }
  readonly fieldName: string
}

export function createMessageSubject(context: ExecutionContext, host: HttpAdapterHost): Subject {
  const client = context.getArgByIndex<Client>(0)
  const handshake = getHandshake(client)
  if (handshake === undefined)
    throw createNoRequestError("Pass it to the callback of the WebSocket adapter's bindClientConnect")
  const { request, origin } = getConnection(client, handshake, host)
  const route = String(Reflect.getMetadata('message', context.getHandler()))
  return createSubject(request, context, { method: 'WS', route, origin })
}

export function createFieldSubject(
  context: ExecutionContext,
  host: HttpAdapterHost,
  proxyHeaders: ReadonlySet<string>,
): Subject {
  const graphqlContext = context.getArgByIndex<GraphqlContext | undefined>(2)
  const source = getGraphqlSource(graphqlContext, host)
  if (source === undefined) throw createNoRequestError('Put it on the GraphQL context as req')
  const { request, origin, reply } = source
  const appRequest: unknown = graphqlContext?.req ?? graphqlContext?.request
  const view =
    typeof appRequest !== 'object' || appRequest === null || appRequest === request
      ? request
      : createRequestView(request, appRequest, proxyHeaders)
  const { parentType, fieldName } = context.getArgByIndex<FieldInfo>(3)
  const route = `${parentType.name}.${fieldName}`
  return createSubject(view, context, { method: 'GRAPHQL', route, origin }, reply)
}

/** Without a reply, the headers go to one that is never sent. */
function createSubject(
  real: object,
  context: ExecutionContext,
  operation: Operation,
  reply?: Reply,
): Subject {
  const request = Object.create(real, {
    executionContext: { value: context },
    [OPERATION]: { value: operation },
  }) as NestRequest
  return { request, reply: reply ?? new ServerResponse(real as IncomingMessage) }
}

function createNoRequestError(fix: string): SpillwayError {
  const message = `The call has no request. ${fix}, or add @SkipRateLimit().`
  return new SpillwayError('SPILLWAY_NO_ADDRESS', 'context', undefined, message)
}
