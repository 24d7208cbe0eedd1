import { bare } from '../contenders/apps.js'
import { compare } from './compare.js'
import { format, mapValues, median, printTable } from './report.js'

const launches = 3

/** Prints and returns the µs that each contender adds to a request. Each round is set against the bare app's beside it. */
export async function compareAddedTime({ suite, framework, addressPrefix, names, rounds }) {
  const results = await compare({ suite, names, spec: { framework, addressPrefix }, rounds, launches })
  const differences = mapValues(results, (times) => times.map((time, round) => time - results[bare][round]))
  const added = mapValues(differences, median)
  const addedByLaunch = (name) =>
    Array.from({ length: launches }, (_, launch) =>
      format(median(differences[name].slice(launch * rounds, (launch + 1) * rounds)), 1),
    )
  printTable(
    `${framework}: µs an allowed request${addressPrefix ? `, from ${addressPrefix} addresses` : ''}`,
    [
      ['', 'total', 'added', 'added, by launch'],
      ...names.map((name) => [
        name,
        format(median(results[name]), 1),
        format(added[name], 2),
        addedByLaunch(name).join(' / '),
      ]),
    ],
  )
  return added
}
