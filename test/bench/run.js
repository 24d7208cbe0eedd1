// npm run bench -- [suite...] [--rounds N]
//
// A suite is a file in suites/ that exports:
//   defaultRounds
//   run({ rounds })  runs in this process: calls compare() and prints the results
//   prepare(spec)    runs in a contender's process: returns a function that performs one round
//
// A missed target is printed. Only a measurement that is not what it claims to be fails the run.
import { readdirSync } from 'node:fs'
import { availableParallelism, cpus } from 'node:os'
import { basename } from 'node:path'
import { parseArgs } from 'node:util'
import { printSummary } from './harness/report.js'

const suitesDirectory = new URL('suites/', import.meta.url)
const allSuites = readdirSync(suitesDirectory).map((file) => basename(file, '.js'))

function readArguments() {
  const { values, positionals } = parseArgs({
    options: { rounds: { type: 'string' } },
    allowPositionals: true,
  })
  const unknown = positionals.find((name) => !allSuites.includes(name))
  if (unknown) throw new Error(`There is no suite "${unknown}". Choose from: ${allSuites.join(', ')}.`)
  if (values.rounds !== undefined && !/^[1-9]\d*$/.test(values.rounds)) {
    throw new Error(`--rounds takes a whole number above 0, not "${values.rounds}".`)
  }
  return {
    names: positionals.length > 0 ? positionals : allSuites,
    rounds: values.rounds && Number(values.rounds),
  }
}

function fail(error) {
  console.error(error.message)
  process.exitCode = 1
}

async function runSuite(name, rounds) {
  const suite = await import(new URL(`${name}.js`, suitesDirectory))
  rounds ??= suite.defaultRounds
  console.log(`\n== ${name} (rounds: ${rounds}) ==`)
  await suite.run({ rounds })
}

async function main() {
  const { names, rounds } = readArguments()
  console.log(`Node ${process.version}, ${availableParallelism()} cores, ${cpus()[0]?.model}`)
  for (const name of names) await runSuite(name, rounds).catch(fail)
  printSummary()
}

await main().catch(fail)
