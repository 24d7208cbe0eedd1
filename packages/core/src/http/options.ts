import { readRanges } from '../keys/address-ranges.js'
import type { Limit } from '../limiter/limit.js'
import { LIMITER_OPTIONS, type LimiterOptions, type Resolver } from '../limiter/options.js'
import type { Duration } from '../options/duration.js'
import { conflictingOption } from '../options/errors.js'
import { checkFunction, checkOptionNames } from '../options/option-checks.js'
import type { AddressReader, TrustProxy } from './client-address.js'
import type { HeaderFormat } from './header-formats.js'
import type { Message } from './message.js'
import type { RefundWhen } from './refund-when.js'
import type { OnLimitStep } from './steps/step.js'

export interface HttpLimiterOptions<Request> extends Omit<LimiterOptions<Request>, 'skip'> {
  /** Requests that are not limited at all: a function, or addresses and CIDR ranges. */
  skip?: Resolver<Request, boolean | undefined> | string | readonly string[] | undefined
  /** Which proxies to believe about the client's address. By default, those that the framework believes. */
  trustProxy?: TrustProxy | undefined
  /** The format of the RateLimit headers. Default `'draft-12'`. */
  headers?: HeaderFormat | readonly HeaderFormat[] | boolean | undefined
  /** Replaces the body of every refusal: text, a value to send as JSON, or a function that returns one. */
  message?: Message<Request> | undefined
  /** Gives a request's cost back, depending on its response. */
  refundWhen?: RefundWhen<Request> | undefined
  /** How long a slot stays taken after its client has disconnected, where nothing shows the end of the work. Default 30 s. */
  releaseTimeout?: Duration | undefined
  /** What to try, in order, for a request over its limit. Rejection is always the last. */
  onLimit?: OnLimitStep<Request> | readonly OnLimitStep<Request>[] | undefined
}

/** Those that a plain limiter lacks. */
export const HTTP_OPTIONS: readonly string[] = [
  'trustProxy',
  'headers',
  'message',
  'onLimit',
  'refundWhen',
  'releaseTimeout',
]

/** `owner` is what an error says the options were given to, and `others` are its adapter's own. */
export function checkHttpOptions(options: object, owner: string, others: readonly string[] = []): void {
  checkOptionNames(options, [...LIMITER_OPTIONS, ...HTTP_OPTIONS, ...others], owner)
}

/** For a limit that adds to another: it inherits only what describes the deployment. */
export function inheritOptions<Request>(
  parent: HttpLimiterOptions<Request>,
  own: HttpLimiterOptions<Request>,
): HttpLimiterOptions<Request> {
  checkHttpOptions(own, 'rateLimit')
  const { store, clock, trustProxy, ipv6Subnet, headers, message, releaseTimeout } = parent
  const storage = own.store === undefined && own.clock === undefined ? { store, clock } : {}
  return { trustProxy, ipv6Subnet, headers, message, releaseTimeout, ...storage, ...own }
}

export function readSkip<Request>(
  skip: HttpLimiterOptions<Request>['skip'],
  addressOf: AddressReader<Request>,
): LimiterOptions<Request>['skip'] {
  if (skip === undefined || typeof skip === 'function') return skip
  const isListed = readRanges(skip, 'skip')
  return (request) => isListed(addressOf(request))
}

export function checkReserves<Request>(
  limits: readonly Limit<Request>[],
  { priority }: HttpLimiterOptions<Request>,
): void {
  const limit = limits.find(({ reserve }) => reserve > 0)
  if (limit === undefined || priority !== undefined) return
  throw conflictingOption(
    `${limit.identity.path}reserve`,
    limit.reserve,
    'No request could use it. Give priority too.',
  )
}

/** Checks an adapter's `address` option, and returns the others. */
export function withoutAddress<Request>(
  given: HttpLimiterOptions<Request> & { address?: unknown },
): HttpLimiterOptions<Request> {
  checkHttpOptions(given, 'rateLimit', ['address'])
  const { address, ...options } = given
  if (address !== undefined) checkFunction(address, 'address')
  return options
}
