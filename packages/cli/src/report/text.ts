import { escapeLines } from '../escape.js'
import type { Suggestion } from '../replay/tune.js'
import {
  count,
  describeLog,
  describeReplay,
  type Findings,
  formatHeadline,
  type LogFacts,
  formatPercent,
  type Table,
  createTables,
} from './findings.js'

export function formatReplayText(findings: Findings): string {
  const figures = formatHeadline(findings)
  const aligned = alignCells(figures.map(([label, figure]) => [label, figure]))
  return joinParagraphs([
    describeReplay(findings),
    aligned.map((line, row) => `${line}   ${figures[row]![2]}`.trimEnd()),
    ...createTables(findings).map(formatTableLines),
  ])
}

export function formatTuneText(facts: LogFacts, goal: string, suggestions: readonly Suggestion[]): string {
  const rows = suggestions.map((suggestion) => [
    formatOption(suggestion),
    count(suggestion.refused),
    formatPercent(suggestion.refused, facts.requests),
    count(suggestion.clientsRefused),
  ])
  const title = `Limits for each client that refuse at most ${goal}, from the smallest burst to the lowest rate`
  return joinParagraphs([
    describeLog(facts),
    formatTableLines({ title, rows: [['option to paste', 'refused', 'share', 'clients refused'], ...rows] }),
  ])
}

export function formatOption({ rate, capacity }: Suggestion): string {
  return `rateLimit({ rate: '${rate}', capacity: ${capacity} })`
}

/** `JSON.stringify` does not escape every control character, so the rest are escaped here. */
export function formatJson(value: object): string {
  return `${escapeLines(JSON.stringify(value, undefined, 2))}\n`
}

function joinParagraphs(groups: readonly (readonly string[])[]): string {
  return `${groups.map((lines) => lines.join('\n')).join('\n\n')}\n`
}

function formatTableLines({ title, rows }: Table): string[] {
  return [title, ...alignCells(rows).map((line) => `  ${line}`)]
}

function alignCells(rows: Table['rows']): string[] {
  const widths = rows[0]!.map((_, column) =>
    rows.reduce((most, row) => Math.max(most, row[column]!.length), 0),
  )
  const pad = (cell: string, column: number): string =>
    column === 0 ? cell.padEnd(widths[0]!) : cell.padStart(widths[column]!)
  return rows.map((row) => row.map(pad).join('   '))
}
