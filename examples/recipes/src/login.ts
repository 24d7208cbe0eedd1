// Login protection: failed attempts are limited by address and by account, and an operator can lift a ban.
import { createHash, timingSafeEqual } from 'node:crypto'
import { isIP } from 'node:net'
import { rateLimit } from '@spillway/express'
import express, { type Express, type Request } from 'express'
import { textField } from './text-field.js'

// A stand-in. Real passwords belong in a slow hash.
const passwords = new Map([['demo', 'open-sesame']])

const digest = (text: string): Buffer => createHash('sha256').update(text).digest()
const matches = (given: string, secret: string): boolean => timingSafeEqual(digest(given), digest(secret))

/** The limit and the login must agree on a name's spelling, or each spelling would get its own guesses. */
const accountOf = (req: Request): string => textField(req, 'account').trim().toLowerCase()

export function loginApp(operatorToken: string): Express {
  // Two limiters, so that an attempt which accountLimit refuses still counts against its address.
  const addressLimit = rateLimit({
    name: 'login-address',
    rate: '10/15min',
    refundWhen: 'success',
    ban: { after: 3, within: '1min', for: '1h' },
  })
  // No ban here: anybody can name an account, and could lock its owner out with a few requests.
  const accountLimit = rateLimit({
    name: 'login-account',
    key: accountOf,
    rate: '5/15min',
    refundWhen: 'success',
    headers: false,
  })

  const app = express().use(express.json())

  app.post('/', addressLimit, accountLimit, (req, res) => {
    const password = passwords.get(accountOf(req))
    const isRight = matches(textField(req, 'password'), password ?? '') && password !== undefined
    res.sendStatus(isRight ? 204 : 401)
  })

  app.post('/unban', rateLimit({ name: 'unban', rate: '10/min' }), async (req, res) => {
    if (!matches(req.get('authorization') ?? '', `Bearer ${operatorToken}`)) return res.sendStatus(403)
    const address = textField(req, 'address')
    const account = accountOf(req)
    if (!account && !isIP(address)) return res.sendStatus(400)
    if (isIP(address)) await addressLimit.reset(address)
    if (account) await accountLimit.reset([account])
    return res.sendStatus(204)
  })

  return app
}
