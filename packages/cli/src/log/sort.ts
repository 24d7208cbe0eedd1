import type { Columns } from './log.js'

const RADIX = 2 ** 11

export function allocateColumns(length: number, withTargets: boolean): Columns {
  return {
    times: new Float64Array(length),
    clients: new Uint32Array(length),
    targets: new Uint32Array(withTargets ? length : 0),
  }
}

/** A radix sort, which is stable and takes linear time. It overwrites its argument. */
export function sortByTime(columns: Columns): Columns {
  const { isSorted, earliest, latest, resolution } = scanTimes(columns.times)
  if (isSorted) return columns
  let from = columns
  let to = allocateColumns(columns.times.length, columns.targets.length > 0)
  for (let unit = resolution; unit <= latest - earliest; unit *= RADIX) {
    sortByDigit(from, to, earliest, unit)
    ;[from, to] = [to, from]
  }
  return from
}

function scanTimes(times: Float64Array): {
  isSorted: boolean
  earliest: number
  latest: number
  resolution: number
} {
  let isSorted = true
  let earliest = Infinity
  let latest = -Infinity
  let resolution = 1000
  for (let index = 0; index < times.length; index++) {
    const time = times[index]!
    if (time < latest) isSorted = false
    else latest = time
    if (time < earliest) earliest = time
    if (!Number.isInteger(time / 1000)) resolution = 1
  }
  return { isSorted, earliest, latest, resolution }
}

function sortByDigit(
  { times, clients, targets }: Columns,
  to: Columns,
  earliest: number,
  unit: number,
): void {
  const getDigit = (time: number): number => ((time - earliest) / unit) & (RADIX - 1)
  const starts = new Uint32Array(RADIX + 1)
  for (let index = 0; index < times.length; index++) starts[getDigit(times[index]!) + 1]!++
  for (let digit = 1; digit < RADIX; digit++) starts[digit]! += starts[digit - 1]!
  for (let index = 0; index < times.length; index++) {
    const targetIndex = starts[getDigit(times[index]!)]!++
    to.times[targetIndex] = times[index]!
    to.clients[targetIndex] = clients[index]!
    if (targets.length > 0) to.targets[targetIndex] = targets[index]!
  }
}
