// Classifies request headers. A header's whole value identifies the caller unless it is a known exception.
import { memoize } from '../../options/memoize.js'

/** Per-request random values and transport headers, which cannot identify a caller. */
const ANONYMOUS_NAMES = [
  'traceparent b3 x-b3-traceid x-b3-spanid x-b3-parentspanid x-b3-sampled x-b3-flags sentry-trace',
  'uber-trace-id x-request-id request-id x-correlation-id x-request-start x-cloud-trace-context',
  'x-datadog-trace-id x-datadog-parent-id x-datadog-sampling-priority',
  'cf-ray x-amz-cf-id x-azure-ref x-appgw-trace-id x-arr-log-id x-client-port fly-request-id x-varnish x-timer',
  'x-vercel-id x-vercel-proxy-signature x-vercel-proxy-signature-ts x-railway-request-id',
  'rndr-id x-nf-request-id x-kong-request-id x-queue-start connect-time total-route-time',
  'elastic-apm-traceparent x-ms-client-request-id amz-sdk-invocation-id',
  'connection keep-alive priority',
  'if-none-match if-modified-since if-match if-unmodified-since if-range cache-control pragma',
]
const ANONYMOUS_HEADERS = new Set(ANONYMOUS_NAMES.join(' ').split(' '))

/** Only after IPv4 or a bracket: the end of a bare IPv6 address looks like a port. */
const SOURCE_PORT = /(?<=\.\d{1,3}|\]):\d+/g

/** Patterns for the per-request part of headers whose remainder can identify a caller. */
const NOISE = new Map([
  ...['forwarded', 'x-forwarded-for', 'x-vercel-forwarded-for', 'x-real-ip', 'client-ip'].map(
    (name) => [name, SOURCE_PORT] as const,
  ),
  ['cloudfront-viewer-address', /:\d+$/g],
  ['via', /\b[\da-f]{32}(?=\.cloudfront\.net)/g],
  ['x-amzn-trace-id', /(?<=(?:^|;)(?:Root|Self|Parent|Sampled)=)[\da-f-]+/g],
  ['baggage', /(?<=(?:^|,)\s?sentry-(?:trace_id|sample_rand|sampled)=)[\w.]+/g],
  ['tracestate', /(?<=[=;]p:)[\da-f]{16}/g],
])

const classifyHeader = memoize((name) => {
  const lowerCase = name.toLowerCase()
  return { lowerCase, isAnonymous: ANONYMOUS_HEADERS.has(lowerCase), noise: NOISE.get(lowerCase) }
})

/** Returns the part of a header's value that may identify a caller, or undefined for an anonymous header. */
export function extractIdentity(
  name: string,
  value: string,
  ignoreHeaders: readonly string[],
): string | undefined {
  const { lowerCase, isAnonymous, noise } = classifyHeader(name)
  if (isAnonymous || ignoreHeaders.includes(lowerCase)) return undefined
  return noise === undefined ? value : value.replace(noise, '')
}
