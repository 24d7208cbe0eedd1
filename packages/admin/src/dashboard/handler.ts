// The dashboard, for any framework. It has one URL, so it works wherever it is mounted.
import { SpillwayError } from '@spillway/core'
import { invalidOption } from '@spillway/core/internal'
import assets from 'spillway:page'
import type { AdminService } from '../admin/admin-service.js'
import {
  createBlockInput,
  createGrantInput,
  isMalformedRange,
  createOverrideAllInput,
  createOverrideInput,
} from '../rules/rule-inputs.js'
import { type Action, type DashboardCommand, COMMAND_HEADER } from './protocol.js'
import { getOverview, getKeyStatus, getTarget } from './views.js'

export interface DashboardRequest {
  /** The framework's request object. */
  readonly request: unknown
  readonly method: string
  readonly url: string
  header(name: string): string | undefined
}

export interface DashboardResponse {
  readonly status: number
  readonly headers: Readonly<Record<string, string>>
  readonly body: string
}

export interface Settings {
  readonly services: readonly AdminService[]
  readonly authorize: (request: unknown) => unknown
  readonly readOnly: boolean
}

const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
}

const createResponse = (status: number, type: string, body: string): DashboardResponse => ({
  status,
  headers: { ...HEADERS, 'content-type': `${type}; charset=utf-8` },
  body,
})
const createJsonResponse = (status: number, value: unknown): DashboardResponse =>
  createResponse(status, 'application/json', JSON.stringify(value))
const createErrorResponse = (status: number, error: string): DashboardResponse =>
  createJsonResponse(status, { error })

/** Rejects with what `authorize` throws. */
export async function handleRequest(
  settings: Settings,
  dashboardRequest: DashboardRequest,
): Promise<DashboardResponse> {
  if (!(await settings.authorize(dashboardRequest.request)))
    return createErrorResponse(403, 'You may not see this dashboard.')
  if (dashboardRequest.method === 'GET' || dashboardRequest.method === 'HEAD') {
    const name = /[?&]asset=(\w+)/.exec(dashboardRequest.url)?.[1] ?? 'page'
    return Object.hasOwn(assets, name)
      ? createResponse(200, ...assets[name]!)
      : createErrorResponse(404, 'There is no such file.')
  }
  if (dashboardRequest.method !== 'POST' || !isFromOwnPage(dashboardRequest))
    return createErrorResponse(
      403,
      'Only its own page may ask this. Behind a proxy, use HTTPS or pass the Host header on.',
    )
  try {
    return await runCommand(
      settings,
      parseCommand(dashboardRequest.header(COMMAND_HEADER)),
      dashboardRequest.request,
    )
  } catch (error) {
    if (!(error instanceof SpillwayError)) throw error
    return createErrorResponse(error.code === 'SPILLWAY_STORE_UNAVAILABLE' ? 503 : 400, error.message)
  }
}

/** The app's CORS settings may let any origin set a header. Browsers send `Sec-Fetch-Site` only to HTTPS and localhost. */
function isFromOwnPage(dashboardRequest: DashboardRequest): boolean {
  const [site, origin] = [dashboardRequest.header('sec-fetch-site'), dashboardRequest.header('origin')]
  if (dashboardRequest.header(COMMAND_HEADER) === undefined) return false
  if (site !== undefined) return site === 'same-origin'
  return origin === undefined || URL.parse(origin)?.host === (dashboardRequest.header('host') ?? '')
}

function parseCommand(text = ''): DashboardCommand {
  try {
    return Object(JSON.parse(decodeURIComponent(text))) as DashboardCommand
  } catch {
    throw invalidOption(
      COMMAND_HEADER,
      text,
      'The header must be a dashboard command in percent-encoded JSON.',
    )
  }
}

async function runCommand(
  { services, readOnly }: Settings,
  command: DashboardCommand,
  request: unknown,
): Promise<DashboardResponse> {
  const { ask, admin = 0 } = command
  const service = services.find((_, index) => index === admin)
  if (service === undefined) throw invalidOption('admin', admin, 'There is no such limiter. Reload the page.')
  const admins = services.map(({ limiters }) => limiters.main.name)
  if (ask === 'overview')
    return createJsonResponse(200, { ...(await getOverview(service, command)), admins, readOnly })
  if (ask === 'standing') return createJsonResponse(200, await getKeyStatus(service, command))
  if (readOnly) return createErrorResponse(403, 'This dashboard is read-only.')
  await applyChange(service, ask, command, request)
  return createJsonResponse(200, {})
}

function applyChange(
  service: AdminService,
  action: Action,
  command: DashboardCommand,
  request: unknown,
): Promise<unknown> {
  if (action === 'lift') return service.lift(command.id!, request)
  const { limiters } = service
  const { limit, route } = getTarget(service, command)
  const options = { ...command.options, limit: limit.name, route }
  const key = command.key!
  switch (action) {
    case 'block':
      return service.add(
        createBlockInput(limiters, command.isKey && isMalformedRange(key) ? [key] : key, options),
        request,
      )
    case 'override':
      return service.add(createOverrideInput(limiters, key, options), request)
    case 'overrideAll':
      return service.add(createOverrideAllInput(limiters, options), request)
    case 'grant':
      return service.add(createGrantInput(limiters, key, { tokens: '', ...options }), request)
    case 'reset':
      return service.reset(key, options, request)
    default:
      throw invalidOption('ask', action, 'The dashboard has no such action.')
  }
}
