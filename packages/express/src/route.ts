// Express knows a route's path only within its router, and `req.baseUrl` is the client's own text. So routes
// with the same path are numbered in the order of their declaration, which is the same in every process.
import type { NextFunction, Request } from 'express'

interface Route {
  readonly path: unknown
  readonly methods: Readonly<Record<string, boolean | undefined>>
}

interface Router {
  readonly stack?: readonly { readonly route?: Route; readonly handle: Router }[]
}

/** An app is a `parent` to those that it mounts. Express 4 keeps its router in `_router`, and 5 in `router`. */
interface App {
  path(): string
  readonly parent?: App
  readonly _router?: Router
  readonly router: Router
}

const names = new WeakMap<Route, string>()
/** For each top-level app, the routes that have each name. */
const namesakes = new WeakMap<object, Map<string, Route[]>>()
const outsideRoutes = new WeakSet<Request>()

/**
 * `req.route` stays set after a route has passed the request on. What shows that a middleware runs outside
 * any route is that it gets the router's own `next`.
 */
export function recordPosition(req: Request, next: NextFunction): void {
  if (next === req.next) outsideRoutes.add(req)
  else outsideRoutes.delete(req)
}

export function getRoute(req: Request): string | undefined {
  const route = req.route as Route | undefined
  if (route === undefined || outsideRoutes.has(req)) return undefined
  let name = names.get(route)
  if (name === undefined) names.set(route, (name = nameRoute(route, req.app as unknown as App)))
  return name
}

function nameRoute(route: Route, app: App): string {
  const path = app.path() + String(route.path)
  let top = app
  while (top.parent !== undefined) top = top.parent
  const byPath = namesakes.get(top) ?? new Map<string, Route[]>()
  const declared = listRoutes(app._router ?? app.router).filter(
    (other) => String(other.path) === String(route.path),
  )
  const all = [...new Set([...(byPath.get(path) ?? []), ...declared, route])]
  namesakes.set(top, byPath.set(path, all))
  const earlier = all.slice(0, all.indexOf(route))
  return earlier.some((other) => shareMethod(other, route)) ? `${path} #${earlier.length + 1}` : path
}

function listRoutes(router: Router, seen = new Set<Router>()): Route[] {
  if (seen.has(router)) return []
  seen.add(router)
  return (router.stack ?? []).flatMap((layer) => layer.route ?? listRoutes(layer.handle, seen))
}

function shareMethod({ methods: a }: Route, { methods: b }: Route): boolean {
  const canonical = (method: string): string => (method === 'head' ? 'get' : method)
  const ofB = Object.keys(b).map(canonical)
  return (
    a._all === true || b._all === true || Object.keys(a).some((method) => ofB.includes(canonical(method)))
  )
}
