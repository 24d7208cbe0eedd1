import { RateLimitService, SpillwayModule } from '@spillway/nest'
import { onTestFinished } from 'vitest'
import { clientOf } from '../support/client.js'
import { createNestApp, platformOf } from '../support/frameworks/nest.js'

/** `limit` is the options of `forRoot`, or null for an app that brings its own imports. */
export async function serveNest(Adapter, limit, { imports = [], trust, prepare, ...metadata }) {
  const all = limit === null ? imports : [SpillwayModule.forRoot(limit), ...imports]
  const app = await createNestApp(platformOf(Adapter, { trust }), { imports: all, ...metadata })
  onTestFinished(() => app.close())
  prepare?.(app)
  await app.listen(0, '127.0.0.1')
  return { ...clientOf(app.getHttpServer()), app, service: () => app.get(RateLimitService) }
}
