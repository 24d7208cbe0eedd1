import { rateLimit } from '@spillway/fetch'
import { notFound, redirect } from 'next/navigation'

const limit = rateLimit({ rate: '2/day', key: 'global', refundWhen: 'failure' })

export const GET = limit((request) =>
  request.nextUrl.searchParams.has('missing') ? notFound() : redirect('/home'),
)
