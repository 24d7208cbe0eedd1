// A paid API that needs no server: a burst limit, and a monthly quota from the day of each subscription.
import { DatabaseSync } from 'node:sqlite'
import { rateLimit } from '@spillway/express'
import { sqliteStore } from '@spillway/sqlite'
import express, { type Express, type Request } from 'express'
import { type Account, Accounts } from './accounts.js'

const PLANS = {
  free: { burst: '5/s', monthly: '3/month' },
  pro: { burst: '50/s', monthly: '1000/month' },
}

export function plansApp(path: string): Express {
  const database = new DatabaseSync(path, { timeout: 1000 })
  database.exec('PRAGMA journal_mode = WAL')
  const accounts = new Accounts(database)
  const accountOf = (req: Request): Account => req.res!.locals.account as Account

  const limit = rateLimit({
    name: 'api',
    store: sqliteStore({ database }),
    key: (req) => accountOf(req).id,
    limits: [
      { name: 'burst', rate: (req) => PLANS[accountOf(req).plan].burst },
      {
        name: 'monthly',
        algorithm: 'calendar',
        rate: (req) => PLANS[accountOf(req).plan].monthly,
        anchor: (req) => accountOf(req).subscribedAt,
        onError: 'deny', // A call that cannot be counted cannot be billed.
      },
    ],
  })

  const app = express()

  // The row is read for each request, so a change of plan applies at once.
  app.use((req, res, next) => {
    res.locals.account = accounts.find(req.get('x-api-key') ?? '')
    if (res.locals.account === undefined) res.sendStatus(401)
    else next()
  })

  app.get('/data', limit, (_req, res) => res.json({ answer: 42 }))

  // This charges nothing, so it works when the quota is spent.
  app.get('/usage', async (req, res) => res.set('Cache-Control', 'no-store').json(await limit.usage(req)))

  // What was used this month stays used, and the month renews on the same day.
  app.post('/upgrade', (req, res) => {
    accounts.upgrade(accountOf(req))
    res.sendStatus(204)
  })

  return app
}
