import { rateLimit } from '@spillway/fetch'
import type { NextRequest } from 'next/server'

const limit = rateLimit({ name: 'search', rate: '2/min', trustProxy: 1 })

export const GET = limit(async (request: NextRequest, { params }: { params: Promise<{ term: string }> }) =>
  Response.json({ ...(await params), remaining: limit.decision(request)?.remaining }),
)
