// Set-up checks, for the places where a feature cannot work. Each `why` ends the error's message.
import { conflictingOption, SpillwayError } from '../options/errors.js'
import { trustsUnknownPeer } from './client-address.js'
import type { HttpLimiter } from './http-limiter.js'

export function rejectRouteKey<Request extends object, Response>(
  httpLimiter: HttpLimiter<Request, Response>,
): void {
  if (httpLimiter.readsRoute)
    throw new SpillwayError('SPILLWAY_NO_ROUTE', 'key', 'route', httpLimiter.adapter.routeHint)
}

/** For where the limiter never sees the app's response. */
export function rejectResponseWatchers<Request extends object, Response>(
  httpLimiter: HttpLimiter<Request, Response>,
  why: string,
): void {
  rejectStep(httpLimiter, 'cache', why)
  const { refundWhen } = httpLimiter.options
  const slots = httpLimiter.engine.limits.all.find(({ rateResolver }) => rateResolver.isConcurrent)
  if (slots !== undefined) throw conflictingOption('concurrent', slots.name, why)
  if (refundWhen !== undefined) throw conflictingOption('refundWhen', refundWhen, why)
}

export function rejectStep<Request extends object, Response>(
  { steps }: HttpLimiter<Request, Response>,
  name: string,
  why: string,
): void {
  if (steps.some((step) => step.name === name)) throw conflictingOption('onLimit', name, why)
}

/** For where no connection tells the address, and so only counting proxies can. */
export function requireForwardedAddress<Request extends object, Response>(
  httpLimiter: HttpLimiter<Request, Response>,
): void {
  const { skip, trustProxy } = httpLimiter.options
  const readsAddress = httpLimiter.readsKey('ip') || (skip !== undefined && typeof skip !== 'function')
  if (!readsAddress || trustsUnknownPeer(trustProxy)) return
  throw new SpillwayError('SPILLWAY_NO_ADDRESS', 'trustProxy', trustProxy, httpLimiter.adapter.addressHint)
}
