// Servers repeat a request's fields on their other lines about it. Only one line may count.
import { type Entry, getValueAt } from './entry.js'

const CADDY_OTHER_LOGGER = /^(?:http\.(?!log\.access)|admin\b|tls\b)/

/** Creates a stateful test, to be called on the entries of one file in order. */
export function createDuplicateLineTest(): (entry: Entry) => boolean {
  let logsArrivals = false
  let logsResponseTimes = false
  return (entry) => {
    if (!('level' in entry)) return false
    if (typeof entry.logger === 'string' && CADDY_OTHER_LOGGER.test(entry.logger)) return true
    const hasId = getValueAt(entry, ['req', 'id']) !== undefined
    const isTimed = 'responseTime' in entry

    // Fastify's own line is the first, on arrival.
    if ('reqId' in entry || ('req' in entry && !hasId)) {
      if ((entry.msg ?? entry.message) === 'incoming request') {
        logsArrivals = true
        return false
      }
      if (logsArrivals || ('req' in entry && 'err' in entry && !isTimed)) return true
    }

    // pino-http's own line is the last, with the response and its time.
    if (!('req' in entry)) return false
    if (hasId && !('res' in entry)) return true
    logsResponseTimes ||= isTimed
    return logsResponseTimes && !isTimed
  }
}
