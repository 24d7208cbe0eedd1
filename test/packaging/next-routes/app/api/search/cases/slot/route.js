import { rateLimit } from '@spillway/fetch'
import { redirect } from 'next/navigation'

export const GET = rateLimit({ concurrent: 1, key: 'global' })(() => redirect('/home'))
