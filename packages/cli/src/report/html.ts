import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import type { Timeline } from '../replay/timeline.js'
import {
  describePeak,
  describeReplay,
  type Findings,
  formatHeadline,
  type Table,
  createTables,
} from './findings.js'
import { SCRIPT, STYLE } from './page-assets.js'

const NO_REQUESTS = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'"

const escapeHtml = (text: string): string => text.replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`)
const renderElement = (tag: string, text: string): string => `<${tag}>${escapeHtml(text)}</${tag}>`
const readUPlotFile = (name: string): string =>
  readFileSync(createRequire(import.meta.url).resolve(`uplot/dist/${name}`), 'utf8')

/** One page that needs no other file. Every run must have its timeline. */
export function renderReplayHtml(findings: Findings): string {
  const figures = formatHeadline(findings).map(
    ([label, figure, detail]) =>
      `<div>${renderElement('dt', label)}<dd>${renderElement('b', figure)}${escapeHtml(detail)}</dd></div>`,
  )
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${NO_REQUESTS}">
<title>Spillway replay</title>
<style>${readUPlotFile('uPlot.min.css')}${STYLE}</style>
<main>
<h1>Spillway replay</h1>
${describeReplay(findings)
  .map((note) => renderElement('p', note))
  .join('\n')}
<dl>${figures.join('')}</dl>
${[...renderPlots(findings), ...createTables(findings).map(renderTable)].join('\n')}
</main>
<script>${readUPlotFile('uPlot.iife.min.js')}</script>
<script>${SCRIPT}</script>
</html>
`
}

function renderPlots({ chosen, compared }: Findings): string[] {
  const timeline = chosen.timeline!
  const outcomes = renderSection(
    `Requests per ${timeline.step}`,
    renderPlot(timeline, ['allowed', 'refused'], 240),
  )
  if (compared.length === 0) return [outcomes]
  // Algorithms often agree, so on one plot their lines would hide each other. These share a scale instead.
  const top = Math.max(...compared.flatMap((run) => run.timeline!.refused))
  const each = compared.map(
    (run) => renderElement('h3', run.name) + renderPlot(run.timeline!, ['refused'], 130, top),
  )
  return [outcomes, renderSection(`Refusals per ${timeline.step}, by algorithm`, each.join(''))]
}

function renderPlot(timeline: Timeline, labels: ('allowed' | 'refused')[], height: number, top = 0): string {
  const series = labels.map((label) => ({ label, values: timeline[label] }))
  const data = escapeHtml(JSON.stringify({ starts: timeline.starts, series, height, top }))
  return `${renderElement('p', describePeak(timeline))}<div data-plot="${data}"></div>`
}

/** Each cell carries its heading, which a narrow screen shows beside it. */
function renderTable({ title, rows: [headings = [], ...rows] }: Table): string {
  const cell = (text: string, column: number): string =>
    `<td data-heading="${escapeHtml(headings[column]!)}">${escapeHtml(text)}</td>`
  const head = headings.map((heading) => renderElement('th', heading)).join('')
  const body = rows.map((row) => `<tr>${row.map(cell).join('')}</tr>`).join('')
  return renderSection(
    title,
    `<table class="figures"><thead><tr>${head}</tr></thead><tbody>${body}</tbody></table>`,
  )
}

function renderSection(title: string, html: string): string {
  return `<section>${renderElement('h2', title)}${html}</section>`
}
