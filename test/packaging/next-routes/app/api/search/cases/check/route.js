import { rateLimit } from '@spillway/fetch'

const limit = rateLimit({ rate: '2/day', key: 'global' })

export const GET = async (request) => (await limit.check(request)).response ?? new Response('ok')
