// The report's own style and script. Neither holds anything from a log.

export const STYLE = `
:root { color-scheme: light dark; --page: #f5f7f9; --card: #fff; --text: #1b2733; --muted: #4d5c6b; --line: #dde3e9; --allowed: #0072b2; --refused: #d55e00 }
@media (prefers-color-scheme: dark) {
  :root { --page: #0e141b; --card: #18212b; --text: #e6edf3; --muted: #9dadbd; --line: #2e3b49; --allowed: #56b4e9; --refused: #ff9955 }
}
body { margin: 0; background: var(--page); color: var(--text); font: 15px/1.5 system-ui, sans-serif }
main { max-width: 980px; margin: auto; padding: 28px 20px }
h1 { margin: 0 0 6px; font-size: 26px }
h2 { margin: 0 0 8px; font-size: 16px }
h3 { margin: 12px 0 0; font-size: 14px }
p { margin: 2px 0; color: var(--muted); white-space: pre-wrap; overflow-wrap: anywhere }
section, dl div { padding: 14px 18px; border: 1px solid var(--line); border-radius: 8px; background: var(--card) }
section { margin-top: 14px }
section p { font-size: 13px }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 14px; margin: 18px 0 0 }
dd { margin: 0; color: var(--muted); font-size: 13px; overflow-wrap: anywhere }
dd b { display: block; color: var(--text); font-size: 28px }
.figures { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
.figures :is(th, td) { padding: 5px 8px; text-align: right }
.figures th { color: var(--muted); font-weight: 500 }
.figures tbody tr { border-top: 1px solid var(--line) }
.figures tr > :first-child { padding-left: 0; text-align: left; overflow-wrap: anywhere }
[data-plot] { overflow: hidden }
.u-legend { font-size: 13px }
.u-select { background: #8883 }
@media (max-width: 640px) {
  main { padding: 20px 12px }
  section, dl div { padding: 12px }
  .figures thead { display: none }
  .figures tbody tr { display: grid; grid-template-columns: repeat(3, 1fr); gap: 2px 8px; padding: 8px 0 }
  .figures td { padding: 0; text-align: left }
  .figures td:first-child { grid-column: 1 / -1; font-weight: 600 }
  .figures td + td::before { content: attr(data-heading); display: block; color: var(--muted); font-size: 12px }
}
`

// Time is a plain number to uPlot, whose own dates pass through the viewer's zone and its changes of clock.
export const SCRIPT = `
const DAY = 86400
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200,
  ...[1, 2, 7, 14, 28, 91, 182, 364, 728, 1820, 3640, 18200, 36400].map((days) => days * DAY)]
const WHOLE = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat()
const utc = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19).split('T')
const colour = (name, alpha = '') => () => getComputedStyle(document.body).getPropertyValue('--' + name).trim() + alpha

function tickLabels(plot, ticks, axis, space, step) {
  return ticks.map((tick, index) => {
    const [day, clock] = utc(tick)
    if (step >= DAY) return day
    const isNewDay = index === 0 || utc(ticks[index - 1])[0] !== day
    return clock.slice(0, step < 60 ? 8 : 5) + (isNewDay ? '\\n' + day : '')
  })
}

for (const element of document.querySelectorAll('[data-plot]')) {
  const { starts, series, height, top } = JSON.parse(element.dataset.plot)
  const size = () => ({ width: element.clientWidth, height })
  const rule = { stroke: colour('line'), width: 1 }
  const axis = { stroke: colour('muted'), grid: rule, ticks: rule }
  const lines = series.map(({ label }) => ({
    label,
    stroke: colour(label),
    fill: colour(label, '33'),
    width: 1.5,
    points: { show: false },
    paths: uPlot.paths.stepped({ align: 1 }),
  }))
  // A bar runs from its start to the next one. The last start only ends a bar.
  const barAt = (time) => Math.max(0, Math.min(starts.length - 2, starts.findLastIndex((start) => start <= time)))
  const options = {
    ...size(),
    padding: [10, 32, 0, 0],
    cursor: { y: false, points: { show: false }, dataIdx: (plot, line, nearest, time) => barAt(time) },
    scales: { x: { time: false }, y: { range: (_, min, max) => [0, Math.max(1, top, max) * 1.05] } },
    axes: [
      { ...axis, space: 80, incrs: TICKS, values: tickLabels },
      { ...axis, size: 56, space: 24, incrs: WHOLE },
    ],
    series: [{ label: 'UTC', value: (_, time) => (time == null ? '--' : utc(time).join(' ')) }, ...lines],
  }
  const plot = new uPlot(options, [starts, ...series.map(({ values }) => values)], element)
  addEventListener('resize', () => plot.setSize(size()))
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => plot.redraw())
}
`
