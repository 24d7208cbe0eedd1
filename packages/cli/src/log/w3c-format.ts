// The W3C extended format, in which CloudFront writes its standard logs.
import type { Entry } from './entry.js'

/** CloudFront's first twenty columns, for a file that has lost its `#Fields` line. */
const USUAL_COLUMNS =
  `date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer)
  cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes
  time-taken x-forwarded-for`.split(/\s+/)
const USUAL_START = /^\d{4}-\d\d-\d\d\t\d\d:\d\d:\d\d\t[^\t]+\t\d+\t/
const DIRECTIVE = /^#(Version|Fields|Software|Date):/

/** Reads the lines of one file. Returns undefined for a line of another format. */
export function createW3cReader(): (line: string) => Entry | 'directive' | undefined {
  let declared: readonly string[] | undefined
  return (line) => {
    const directive = DIRECTIVE.exec(line)
    if (directive?.[1] === 'Fields') declared = line.slice(directive[0].length).trim().split(/\s+/)
    if (directive) return 'directive'
    const columns = declared ?? (USUAL_START.test(line) ? USUAL_COLUMNS : undefined)
    if (columns === undefined) return undefined
    const values = line.split(line.includes('\t') ? '\t' : / +/)
    // Values contain no spaces, so more values than columns means that the columns are misaligned.
    if (declared && values.length > columns.length) return undefined
    const entry: Entry = {}
    columns.forEach((name, index) => (entry[name] = values[index]))
    return entry
  }
}
