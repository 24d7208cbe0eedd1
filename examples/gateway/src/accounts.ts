import type { Request, RequestHandler } from 'express'

interface Account {
  user: string
  tenant: string
}

/** Stands in for a database. */
const accountsByApiKey = new Map<string | undefined, Account>([
  ['red-1', { user: '1', tenant: 'red' }],
  ['red-2', { user: '2', tenant: 'red' }],
  ['blue-1', { user: '3', tenant: 'blue' }],
])

export function accountOf(req: Request): Account | undefined {
  return accountsByApiKey.get(req.get('x-api-key'))
}

export const authenticate: RequestHandler = (req, res, next) => {
  if (accountOf(req)) next()
  else res.sendStatus(401)
}
