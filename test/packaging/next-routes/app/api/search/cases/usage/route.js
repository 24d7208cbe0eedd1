import { rateLimit } from '@spillway/fetch'

const limit = rateLimit({ rate: '100/day', key: 'global' })

export async function GET(request) {
  const [{ used }] = await limit.usage(request)
  // Not `request`, so that only usage() can mark the route as dynamic.
  await limit.check(new Request('https://example.com/'))
  return Response.json(Math.ceil(used))
}
