import { cookies } from 'next/headers'
import { forbidden, notFound, permanentRedirect, redirect, unauthorized } from 'next/navigation'

const actions = {
  redirect: () => redirect('/target;a=1?b=2;307;'),
  permanentRedirect: () => permanentRedirect('https://example.com/'),
  async redirectWithCookie() {
    ;(await cookies()).set('session', '1')
    redirect('/home')
  },
  notFound,
  forbidden,
  unauthorized,
  error() {
    throw new Error('Expected failure of a route handler')
  },
}

export const navigate = async (_request, { params }) => actions[(await params).name]()
