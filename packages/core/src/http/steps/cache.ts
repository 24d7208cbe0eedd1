import { type ByteSize, readBytes } from '../../options/bytes.js'
import { type Duration, parseDuration } from '../../options/duration.js'
import { orDefault, readBoolean, readHeaderName, toList } from '../../options/option-checks.js'
import { parseRate, type RateInput } from '../../options/rate.js'
import { replayResponse } from '../cache/replay.js'
import { ReplayLimit } from '../cache/replay-limit.js'
import { ResponseCache } from '../cache/response-cache.js'
import { readStepOptions, type Step, type StepOptions } from './step.js'

export interface CacheOptions<Request> extends StepOptions<Request> {
  /** The oldest response to replay. Default `'1min'`. */
  maxAge?: Duration | undefined
  /** Default `'32MiB'`. */
  maxBytes?: ByteSize | undefined
  /** The largest body to record. Default `'1MiB'`. */
  maxEntryBytes?: ByteSize | undefined
  /** Lets callers share responses that say `Cache-Control: public`. */
  shared?: boolean | undefined
  /** Request headers that change from call to call and say nothing of who is calling. */
  ignoreHeaders?: string | readonly string[] | undefined
  /** Limits each client's replays. Default: ten times the limit that refused. */
  replayRate?: RateInput | undefined
}

const CACHE_OPTIONS = ['maxAge', 'maxBytes', 'maxEntryBytes', 'shared', 'ignoreHeaders', 'replayRate']

function formatChangingHeaderAdvice(name: string): string {
  return `cache() misses because the ${name} header changes with each request. If it says nothing of the caller, add it to ignoreHeaders.`
}

/** Records good responses while a caller is within its limit, and replays one to that caller when it is over. */
export function cache<Request>(options: CacheOptions<Request> = {}): Step<Request> {
  const when = readStepOptions(options, CACHE_OPTIONS, 'cache')
  const responses = new ResponseCache({
    maxAgeMs: parseDuration(orDefault(options.maxAge, '1min'), 'maxAge'),
    maxBytes: readBytes(orDefault(options.maxBytes, '32MiB'), 'maxBytes'),
    maxEntryBytes: readBytes(orDefault(options.maxEntryBytes, '1MiB'), 'maxEntryBytes'),
    shared: readBoolean(orDefault(options.shared, false), 'shared'),
    ignoreHeaders: toList(orDefault(options.ignoreHeaders, [])).map((name) =>
      readHeaderName(name, 'ignoreHeaders'),
    ),
  })
  // Validated here, so that an error names `replayRate`.
  if (options.replayRate !== undefined) parseRate(options.replayRate, 'replayRate')
  const replays = new ReplayLimit(options.replayRate)

  return {
    name: 'cache',
    when,
    isFinal: false,
    observe: (requestContext) => responses.observe(requestContext),
    attempt(requestContext) {
      const { host } = requestContext
      const now = host.now()
      const found = responses.find(requestContext, now)
      const entry = typeof found === 'string' || replays.allows(requestContext, now) ? found : 'replayRate'
      if (typeof entry === 'string') {
        const { reporter } = host.engine
        reporter.counts.cacheMisses[entry]++
        if (entry === 'absent' && !reporter.hasWarned('SPILLWAY_CACHE_HEADER')) {
          const name = responses.changingHeader(requestContext)
          if (name !== undefined) reporter.warnOnce('SPILLWAY_CACHE_HEADER', formatChangingHeaderAdvice(name))
        }
        return undefined
      }
      const ageMs = Math.max(0, now - entry.recordedAt) / 1000
      return { kind: 'replay', replay: () => replayResponse(requestContext, entry, ageMs) }
    },
  }
}
