import { rateLimit } from '@spillway/fetch'

export const GET = rateLimit({ rate: '2/day', key: 'global' })(() => new Response('ok'))
