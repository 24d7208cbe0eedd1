import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http'
import { checkFunction, checkOptionNames, invalidOption, readBoolean, toError } from '@spillway/core/internal'
import { type Admin, getAdminService } from '../admin/admin.js'
import { type DashboardResponse, handleRequest, type DashboardRequest } from './handler.js'

/* eslint-disable @typescript-eslint/no-explicit-any -- The request is whichever framework's the dashboard is mounted on. */

export interface DashboardOptions<Request = any> {
  /** Authorizes requests for the page and its data. It receives the framework's request, or Koa's or Hono's context. */
  authorize: (request: Request) => unknown
  /** Default true. */
  readOnly?: boolean | undefined
}

interface NodeLike {
  readonly method?: string | undefined
  readonly url?: string | undefined
  readonly headers: IncomingHttpHeaders
}

interface KoaContext extends NodeLike {
  status: number
  body: unknown
  set(headers: Record<string, string>): void
}

interface FastifyReply {
  code(status: number): { headers(headers: Record<string, string>): { send(body: string): unknown } }
}

/** Middleware for Express, Nest and node:http, with a route handler for each other framework. */
export interface Dashboard {
  (request: IncomingMessage, response: ServerResponse, next?: (error: unknown) => void): void
  readonly koa: (context: KoaContext) => Promise<void>
  readonly fastify: (request: NodeLike, reply: FastifyReply) => Promise<unknown>
  readonly hono: (context: { readonly req: { readonly raw: Request } }) => Promise<Response>
  readonly fetch: (request: Request) => Promise<Response>
}

export function dashboard<Request = any>(
  admins: Admin | readonly Admin[],
  options: DashboardOptions<Request>,
): Dashboard {
  const services = [admins].flat().map(getAdminService)
  if (services.length === 0)
    throw invalidOption('admins', admins, 'Give at least one admin from createAdmin().')
  const { authorize, readOnly = true } = Object(options) as DashboardOptions<unknown>
  checkOptionNames(Object(options) as object, ['authorize', 'readOnly'], 'dashboard')
  checkFunction(authorize, 'authorize')
  const settings = { services, authorize, readOnly: readBoolean(readOnly, 'readOnly') }
  // Frameworks read a falsy error as success.
  return createMounts((dashboardRequest) =>
    handleRequest(settings, dashboardRequest).catch((error: unknown) => Promise.reject(toError(error))),
  )
}

function createMounts(
  answerTo: (dashboardRequest: DashboardRequest) => Promise<DashboardResponse>,
): Dashboard {
  const onNode = (request: NodeLike): Promise<DashboardResponse> => {
    const { method = '', url = '', headers } = request
    return answerTo({ request, method, url, header: (name) => headers[name]?.toString() })
  }
  const onFetch = async ({ method, url, headers }: Request, request: unknown): Promise<Response> => {
    const { body, ...init } = await answerTo({
      request,
      method,
      url,
      header: (name) => headers.get(name) ?? undefined,
    })
    return new Response(body, init)
  }
  function middleware(
    request: IncomingMessage,
    response: ServerResponse,
    next?: (error: unknown) => void,
  ): void {
    const fail = (error: unknown): void => {
      process.emitWarning(toError(error))
      if (!response.headersSent) response.writeHead(500).end()
    }
    onNode(request)
      .then(({ status, headers, body }) => response.writeHead(status, headers).end(body))
      .catch(next ?? fail)
  }
  return Object.assign(middleware, {
    async koa(context: KoaContext) {
      const { status, headers, body } = await onNode(context)
      context.set(headers)
      Object.assign(context, { status, body })
    },
    async fastify(request: NodeLike, reply: FastifyReply) {
      const { status, headers, body } = await onNode(request)
      return reply.code(status).headers(headers).send(body)
    },
    hono: (context: { req: { raw: Request } }) => onFetch(context.req.raw, context),
    fetch: (request: Request) => onFetch(request, request),
  })
}
