const verdicts = []

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b)
  const middle = (sorted.length - 1) / 2
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2
}

export const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]))

export const format = (value, digits = 0) =>
  value.toLocaleString('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits })

export function printTable(title, rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)))
  const pad = (cell, column) => (column === 0 ? cell.padEnd(widths[0]) : cell.padStart(widths[column]))
  console.log(`\n${title}`)
  for (const row of rows) console.log(`  ${row.map(pad).join('   ')}`)
}

/** Prints each contender's median, its range, and its ratio to Spillway's. Returns the medians. */
export function printComparison(title, results, digits = 0) {
  const medians = mapValues(results, median)
  const rows = Object.entries(results).map(([name, values]) => [
    name,
    format(medians[name], digits),
    `${format(Math.min(...values), digits)} to ${format(Math.max(...values), digits)}`,
    format(medians[name] / medians.spillway, 2),
  ])
  printTable(title, [['', 'median', 'range', '÷ spillway'], ...rows])
  return medians
}

/** Prints whether `value` meets a target, given as `atLeast` or `atMost`. NaN meets none. */
export function printTarget(label, value, { atLeast, atMost, unit = '×' }) {
  const met = atLeast === undefined ? value <= atMost : value >= atLeast
  const target = atLeast === undefined ? `at most ${atMost}` : `at least ${atLeast}`
  const figure = Number.isNaN(value) ? 'lost in noise, try more rounds' : format(value, 2) + unit
  verdicts.push(met)
  console.log(`  ${met ? 'met   ' : 'MISSED'} ${label}: ${figure} (${target}${unit})`)
}

export function printSummary() {
  if (verdicts.length > 0)
    console.log(`\n${verdicts.filter(Boolean).length} of ${verdicts.length} targets met.`)
}
