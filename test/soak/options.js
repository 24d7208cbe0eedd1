import { randomInt } from 'node:crypto'
import { parseArgs } from 'node:util'

const USAGE = `Usage: npm run soak -- [traffic] [fuzz] [growth] [options]

  traffic      Servers on failing stores, under mixed requests.
  fuzz         The tests of test/fuzz, with many more cases.
  growth       The parsers' CPU time, on hostile input of growing size.
               With no phase named, all three run.

  --minutes N  Of traffic, up to 1440. Default 10. Under 2.5 is too short to pass.
  --rate N     Requests a second, up to 5000. Default 600.
  --cases N    For each fuzzed property. Default 30000.
  --seed N     Repeats a run's requests, outages and cases, but not its timing. Default: random.`

function fail(message) {
  console.error(`${message}\n\n${USAGE}`)
  process.exit(2)
}

function parse() {
  const text = (value) => ({ type: 'string', default: String(value) })
  const options = { minutes: text(10), rate: text(600), cases: text(30_000), seed: text(randomInt(1, 1e9)) }
  try {
    return parseArgs({ options, allowPositionals: true })
  } catch (error) {
    fail(error.message)
  }
}

export function readOptions(phases) {
  const { values, positionals } = parse()
  for (const name of positionals) if (!phases.includes(name)) fail(`There is no phase ${name}.`)
  const number = (name, most) =>
    values[name] > 0 && values[name] <= most
      ? Number(values[name])
      : fail(`--${name} must be above 0, and at most ${most}.`)
  return {
    phases: positionals.length > 0 ? positionals : phases,
    minutes: number('minutes', 1440),
    rate: number('rate', 5000),
    cases: Math.ceil(number('cases', 1e8)),
    seed: Math.ceil(number('seed', 1e9)),
  }
}
