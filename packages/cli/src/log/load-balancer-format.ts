// The access log of an AWS Application Load Balancer.
import { type LineOutcome, type RequestSink, parseTarget } from './log.js'
import { readTime } from './timestamp.js'

/** Type, time, balancer, client:port, eight fields on the target and the response, and the request. */
const START = /^[a-z\d]+\s+(\d{4}-\S+)\s+\S+\s+(\S+):\d+(?:\s+\S+){8}\s+"([^"]*)/
/** request_creation_time, after the quoted certificate and the rule's priority. */
const ARRIVAL = /(?<!\\)"\s+(?:-?\d+|-)\s+(\d{4}-\d\d-\d\dT[\d:.]+Z)\s+"/

/** Returns undefined for a line of another format. */
export function readLoadBalancerLine(line: string, sink: RequestSink): LineOutcome | undefined {
  const match = START.exec(line)
  if (!match) return undefined
  // The line's first timestamp is that of the response.
  const time = readTime(ARRIVAL.exec(line)?.[1] ?? match[1])
  if (Number.isNaN(time)) return { reason: 'its time is not valid' }
  sink.add(time, match[2]!, parseTarget(match[3]!))
  return 'request'
}
