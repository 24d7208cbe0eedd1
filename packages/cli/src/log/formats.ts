// Dispatches each line to the reader for its format.
import { FORWARDED_FOR } from '@spillway/core/internal'
import { readCommonLine } from './common-format.js'
import type { Entry } from './entry.js'
import { readLoadBalancerLine } from './load-balancer-format.js'
import type { LineOutcome, RequestSink } from './log.js'
import { createEntryReader, type Fields } from './named-fields.js'
import type { Proxies } from './proxies.js'
import { createW3cReader } from './w3c-format.js'

const ARRAY_START = /^\[\s*(?:\{|$)/

/** The flag of the first field that was named, if any. */
export function findFieldFlag(fields: Fields): string | undefined {
  const named = (['client', 'time', 'method', 'path'] as const).find(
    (name) => fields[`${name}Field`] !== undefined,
  )
  return named && `--${named}-field`
}

/** Reads the trimmed lines of one file. */
export function createLineReader(
  fields: Fields,
  proxies: Proxies,
  sink: RequestSink,
): (line: string) => LineOutcome {
  const readEntry = createEntryReader(fields, proxies, sink)
  const readW3c = createW3cReader()
  const flag = findFieldFlag(fields)
  return (line) => {
    if (line === '') return 'blank'
    if (line.startsWith('{')) {
      const entry = parseObject(line)
      return entry ? readEntry(entry) : { reason: 'it is not one complete JSON object' }
    }
    if (ARRAY_START.test(line))
      return { reason: "it starts a JSON array; put one object on each line, as jq -c '.[]' does" }
    const row = readW3c(line)
    if (row !== undefined) return row === 'directive' ? 'blank' : readEntry(row)
    if (flag !== undefined)
      return {
        reason: `${flag} needs fields with names, as JSON and CloudFront logs have; leave it out for other logs`,
      }
    return readLoadBalancerLine(line, sink) ?? readCommonLine(line, sink, proxies.header === FORWARDED_FOR)
  }
}

function parseObject(line: string): Entry | undefined {
  try {
    return JSON.parse(line) as Entry
  } catch {
    return undefined
  }
}
