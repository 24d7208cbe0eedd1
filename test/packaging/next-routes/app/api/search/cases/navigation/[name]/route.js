import { rateLimit } from '@spillway/fetch'
import { navigate } from '../../navigate.js'

export const GET = rateLimit({ rate: '1000/day', key: 'global' })(navigate)
export const POST = GET
