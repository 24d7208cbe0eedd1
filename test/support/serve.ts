import { once } from 'node:events'
import { onTestFinished } from 'vitest'
import { clientOf } from './client.js'
import { manualClock } from './clock.js'
import { captureWarnings } from './warnings.js'

/** Listens on a free loopback port, or on a Unix socket, until the test ends. Returns a client. */
export async function listen(server, socketPath) {
  await once(server.listen(socketPath ?? { host: '127.0.0.1', port: 0 }), 'listening')
  onTestFinished(async () => {
    const closed = once(server.close(), 'close')
    server.closeAllConnections()
    await closed
  })
  return clientOf(server)
}

/**
 * Turns a framework's driver into `serve(limit, setup)`, which runs an app until the test ends.
 *
 * `limit` is the options of the app-wide limiter, a list for several, or null. The same options
 * object in two places is one limiter mounted twice. A limiter that names neither `clock` nor
 * `store` runs on `app.clock`, which stands still.
 *
 * `setup` may hold:
 * - `routes`: `{ 'POST /login': { limit, handler } }`; by default `GET /`. 'GET /users /:id' is
 *   the route `/:id` of a router mounted at `/users`. A handler gets the
 *   framework's request and the decision, and may throw or return `{ status, headers, body }`.
 * - `trust`: the framework's own proxy trust, 'none', 'loopback' or 'all'. Where it has none, 'loopback' sets `trustProxy`.
 * - `cors`: 'first' or 'last', relative to the app-wide limiters.
 * - `before(request, rawRequest)`: runs ahead of every limiter.
 * - `socketPath`: a Unix socket to listen on.
 */
export const serveWith = (driver, { hasProxySetting }) =>
  async function serve(limit, setup = {}) {
    const { routes = { 'GET /': {} }, trust = 'none', cors, before = () => {}, socketPath } = setup
    const clock = manualClock()
    const warnings = captureWarnings()
    const limiters = new Map()
    const handled = []
    const errors = []

    const proxies = !hasProxySetting && trust === 'loopback' ? { trustProxy: ['127.0.0.1'] } : {}
    const withClock = (options) => ({ ...proxies, ...('store' in options ? {} : { clock }), ...options })
    const limiterFactory = (create) => (options) => {
      if (!limiters.has(options)) limiters.set(options, create(withClock(options)))
      return limiters.get(options)
    }
    onTestFinished(async () => {
      for (const limiter of limiters.values()) await limiter.close()
    })

    const { native, server } = await driver({
      limits: listOf(limit),
      routes: Object.entries(routes).map(([line, route]) => planRoute(line, route, handled)),
      onError: (error) => errors.push(error),
      trust,
      cors,
      before,
      withClock,
      limiters,
      limiterFactory,
    })

    return {
      ...(await listen(server, socketPath)),
      /** The framework's own app. */
      native,
      clock,
      /** The first limiter mounted; `limiterOf(options)` gives any other. */
      limiter: limiters.values().next().value,
      limiterOf: (options) => limiters.get(options),
      /** The decision that each request which reached a route was carrying. */
      handled,
      /** What reached the framework's error handling, which then answers in its default way. */
      errors,
      warnings,
      warningCodes: () => warnings().map(({ code }) => code),
    }
  }

const listOf = (limit) => [limit ?? []].flat()

function planRoute(line, { limit, handler }, handled) {
  const [, method, prefix = '', path] = /^(\S+) (?:(\S+) )?(\S+)$/.exec(line)
  async function run(request, decision) {
    handled.push(decision)
    return { status: 200, headers: {}, body: 'ok', ...(await handler?.(request, decision)) }
  }
  return { method, path, prefix, limits: listOf(limit), run }
}
