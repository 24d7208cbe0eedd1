import { rateLimit } from '@spillway/fetch'
import { type NextRequest, NextResponse } from 'next/server'

const limit = rateLimit({ name: 'site', rate: '10/min', capacity: 5, trustProxy: 1 })

export async function proxy(request: NextRequest): Promise<Response> {
  const { response, headers } = await limit.check(request)
  return response ?? NextResponse.next({ headers })
}

// The search route has its own limit, whose headers these would replace.
export const config = { matcher: '/((?!api/search/).*)' }
