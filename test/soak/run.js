// `npm run soak`: the checks that take too long for CI. Exits with 1 if any fails.
import { Findings } from './findings.js'
import { readOptions } from './options.js'
import { soakFuzz } from './parsers/fuzz.js'
import { soakGrowth } from './parsers/growth.js'
import { soakTraffic } from './traffic.js'

const PHASES = { traffic: soakTraffic, fuzz: soakFuzz, growth: soakGrowth }

const options = readOptions(Object.keys(PHASES))
const findings = new Findings()
for (const phase of options.phases) {
  console.log(`\nPhase ${phase}, with --seed ${options.seed}`)
  try {
    await PHASES[phase](options, findings)
  } catch (error) {
    findings.add([['A phase could not finish', error.stack]], phase)
  }
}
console.log(findings.isClean ? '\nEvery check passed.' : `\n${findings}`)
process.exitCode = findings.isClean ? 0 : 1
