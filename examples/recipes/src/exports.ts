// Two exports at a time for each user, twenty for the service, and turns among tenants.
import { setTimeout as sleep } from 'node:timers/promises'
import { queue, rateLimit } from '@spillway/express'
import express, { type Express, type Request } from 'express'

/** A real app takes these from its authentication. */
const tenantOf = (req: Request): string => req.get('x-tenant') ?? 'demo'
const userOf = (req: Request): string => req.get('x-user') ?? 'demo'

export function exportsApp(buildExport = (): Promise<string> => sleep(1000, 'id,title\n1,Dams\n')): Express {
  const limit = rateLimit({
    name: 'exports',
    limits: [
      { name: 'user', key: [tenantOf, userOf], concurrent: 2 },
      { name: 'service', key: 'global', concurrent: 20, status: 503 },
    ],
    onLimit: queue({ maxWait: '30s', fairBy: tenantOf }),
  })

  return express().post('/', limit, async (_req, res) => res.type('csv').send(await buildExport()))
}
