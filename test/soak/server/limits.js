// The options of each kind of limiter. `headerOf(request, name)` reads a header, and `line(waits)` is a queue
// that notes who reaches it.
import { CAPACITY, PER_SECOND, PLAIN, QUOTA, SLOTS } from '../settings.js'

export const LIMITS = {
  rate: ({ cache, line }) => ({
    rate: `${PER_SECOND}/s`,
    capacity: CAPACITY,
    onLimit: [
      // Small enough to fill during the warm-up.
      cache({ maxAge: '10s', maxBytes: '64KiB', maxEntryBytes: '4KiB', ignoreHeaders: 'x-account' }),
      line(true),
    ],
  }),
  quota: ({ headerOf, line }) => ({
    rate: `${QUOTA}/month`,
    anchor: (request) => Number(headerOf(request, 'x-anchor')),
    onLimit: line(false),
  }),
  slots: ({ line }) => ({ concurrent: SLOTS, onLimit: line(true) }),
  rules: ({ startedAt }) => ({
    limits: [
      { name: 'burst', rate: `${PLAIN}/s` },
      // A renewal would end a grant, so none falls within the run.
      { name: 'monthly', rate: `${PLAIN}/month`, anchor: startedAt },
    ],
  }),
}
