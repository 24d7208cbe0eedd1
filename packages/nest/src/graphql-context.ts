// An app's `context` function may drop or replace the request, so the driver's own arguments are recorded beside it.
import type { IncomingMessage } from 'node:http'
import type { HttpAdapterHost, ModulesContainer } from '@nestjs/core'
import { andThen } from '@spillway/core/adapter'
import type { Reply } from './adapter.js'
import { type Client, getConnection, type Handshake, type RequestSource } from './connections.js'

/** Enumerable, so that it survives the copies that Apollo and Mercurius make of a context. */
const SOURCE: unique symbol = Symbol.for('spillway.graphqlSource')

export interface GraphqlSource extends RequestSource {
  /** Undefined on a WebSocket. */
  readonly reply?: Reply | undefined
}

/** A context, or the first argument of a context function. */
export interface GraphqlContext {
  readonly [SOURCE]?: GraphqlSource
  readonly req?: GraphqlContext
  readonly request?: GraphqlContext
  readonly res?: Reply
  readonly reply?: Reply
  readonly headers?: object
  readonly socket?: object
  /** Set by graphql-ws. */
  readonly extra?: { readonly request?: IncomingMessage; readonly socket?: Client }
}

type Callback = (...args: unknown[]) => unknown
type SourceReader = (...args: never[]) => GraphqlSource | undefined

interface TransportOptions {
  readonly context?: unknown
  readonly onSubscribe?: Callback
}

interface DriverOptions extends TransportOptions {
  /** Apollo's. */
  readonly subscriptions?: { readonly 'graphql-ws'?: boolean | TransportOptions }
  /** Mercurius's. */
  readonly subscription?: boolean | TransportOptions
}

interface Driver {
  start(options: DriverOptions): unknown
}

/** Must run before `GraphQLModule.onModuleInit`, as the hooks of a global module do. */
export function recordGraphqlSources(modules: ModulesContainer, host: HttpAdapterHost): void {
  for (const { providers } of modules.values()) {
    for (const [token, { instance }] of providers) {
      // Matched by name, since @nestjs/graphql is not a dependency.
      if (typeof token !== 'function' || token.name !== 'AbstractGraphQLDriver') continue
      const driver = instance as Driver
      const start = driver.start.bind(driver)
      driver.start = (options) => start(wrapDriverOptions(options, host))
    }
  }
}

/** Returns the request or connection that carried an operation, from its context or a context function's argument. */
export function getGraphqlSource(
  context: GraphqlContext | undefined,
  host: HttpAdapterHost,
): GraphqlSource | undefined {
  const { [SOURCE]: recorded, req, res, reply, extra = req?.extra } = context ?? {}
  if (recorded !== undefined) return recorded
  if (extra?.socket && extra.request) return getConnection(extra.socket, extra.request, host)
  return req?.headers && req.socket ? createHttpSource(req, reply ?? res ?? req.res) : undefined
}

function createHttpSource(request: object, reply: Reply | undefined): GraphqlSource {
  return { request: request as RequestSource['request'], origin: request, reply }
}

function wrapDriverOptions(options: DriverOptions, host: HttpAdapterHost): DriverOptions {
  // Fastify passes `(request, reply)`, Express `{ req, res }` and graphql-ws `{ extra }`.
  const readSource = (first: GraphqlContext | undefined, reply?: Reply): GraphqlSource | undefined =>
    first?.headers && first.socket ? createHttpSource(first, reply) : getGraphqlSource(first, host)
  const wrapped = { ...options }
  if (options.context !== undefined) wrapped.context = wrapContext(options.context, readSource)

  const graphqlWs = options.subscriptions?.['graphql-ws']
  if (typeof graphqlWs === 'object') {
    const { context, onSubscribe } = graphqlWs
    const transport = { ...graphqlWs }
    if (context !== undefined) transport.context = wrapContext(context, readSource)
    if (onSubscribe !== undefined) transport.onSubscribe = wrapOnSubscribe(onSubscribe, readSource)
    wrapped.subscriptions = { ...options.subscriptions, 'graphql-ws': transport }
  }

  if (options.subscription) {
    const transport = options.subscription === true ? {} : options.subscription
    const readConnection = (client: Client, request: Handshake): GraphqlSource =>
      getConnection(client, request, host)
    wrapped.subscription = { ...transport, context: wrapContext(transport.context, readConnection) }
  }
  return wrapped
}

/** `context` is a function, a constant object or undefined. */
function wrapContext(context: unknown, readSource: SourceReader): Callback {
  return (...args) => {
    const source = readSource(...(args as never[]))
    const result = typeof context === 'function' ? (context as Callback)(...args) : context
    return Promise.resolve(result).then((value) => attachSource(value ?? {}, source))
  }
}

/** graphql-ws skips `context` when `onSubscribe` returns a `contextValue`. */
function wrapOnSubscribe(onSubscribe: Callback, readSource: SourceReader): Callback {
  return (...args) =>
    andThen(onSubscribe(...args), (result) => {
      if (typeof result !== 'object' || result === null || !('contextValue' in result)) return result
      const source = readSource(...(args as never[]))
      return { ...result, contextValue: attachSource(result.contextValue ?? {}, source) }
    })
}

/** A `context` that is frozen, or that another operation has used, is copied. */
function attachSource(context: unknown, source: GraphqlSource | undefined): unknown {
  if (typeof context !== 'object' || context === null || source === undefined) return context
  const property = { [SOURCE]: { value: source, enumerable: true, writable: true, configurable: true } }
  if (!(SOURCE in context) && Object.isExtensible(context)) return Object.defineProperties(context, property)
  const properties = { ...Object.getOwnPropertyDescriptors(context), ...property }
  return Object.create(Reflect.getPrototypeOf(context), properties)
}
