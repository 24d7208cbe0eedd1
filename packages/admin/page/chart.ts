import uPlot from 'uplot'
import type { Overview } from '../src/dashboard/protocol.js'
import { byId } from './dom.js'

const HEIGHT = 180
const box = byId('chart')
const ink = (): string => getComputedStyle(box).color
const axis = { stroke: ink, grid: { stroke: '#8883', width: 1 }, ticks: { show: false } }
const timeOf = (seconds: number): string =>
  new Date(seconds * 1000).toLocaleTimeString([], { timeStyle: 'short' })
const line = (label: string, colour: string): uPlot.Series => ({
  label,
  stroke: colour,
  fill: `${colour}22`,
  width: 2,
  points: { show: false },
})

const plot = new uPlot(
  {
    width: 300,
    height: HEIGHT,
    cursor: { drag: { x: false } },
    scales: { y: { range: (_plot, _min, max) => [0, Math.max(1, max) * 1.05] } },
    axes: [{ ...axis, size: 30, incrs: [60, 120], values: (_plot, ticks) => ticks.map(timeOf) }, axis],
    series: [{}, line('Allowed', '#2b8fd6'), line('Refused', '#e2692a')],
  },
  [[], [], []],
  box,
)

new ResizeObserver(() => plot.setSize({ width: box.clientWidth || 300, height: HEIGHT })).observe(box)

export function showChart(series: Overview['series']): void {
  plot.setData(series)
}
