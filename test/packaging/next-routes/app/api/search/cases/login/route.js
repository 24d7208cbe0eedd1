import { rateLimit } from '@spillway/fetch'
import { redirect, unauthorized } from 'next/navigation'

const limit = rateLimit({ rate: '2/day', key: 'global', refundWhen: (status) => status < 400 })

export const POST = limit(async (request) =>
  (await request.text()) === 'correct' ? redirect('/home') : unauthorized(),
)
