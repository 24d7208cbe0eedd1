import { type Command, InvalidArgumentError } from 'commander'
import { tune } from '../replay/tune.js'
import { getLogFacts } from '../report/findings.js'
import { formatJson, formatOption, formatTuneText } from '../report/text.js'
import { type InputFlags, readInput, type Terminal, withInput } from './input.js'

interface TuneFlags extends InputFlags {
  /** In percent. */
  refuseAtMost: number
}

export function addTuneCommand(program: Command, terminal: Terminal): void {
  const command = program
    .command('tune')
    .description('suggest rates and capacities that meet a goal')
    .requiredOption('--refuse-at-most <percent>', 'the share of requests, such as 1%', readPercent)
  withInput(command).action((paths: string[], flags: TuneFlags) => runTune(paths, flags, terminal))
}

async function runTune(paths: string[], flags: TuneFlags, terminal: Terminal): Promise<void> {
  const log = await readInput(paths, flags, terminal)
  const facts = getLogFacts(log)
  const suggestions = tune(log, flags.refuseAtMost / 100)
  const withOptions = suggestions.map((suggestion) => ({ ...suggestion, option: formatOption(suggestion) }))
  terminal.stdout.write(
    flags.json
      ? formatJson({ suggestions: withOptions, ...facts })
      : formatTuneText(facts, `${flags.refuseAtMost}%`, suggestions),
  )
}

/** The sign is needed, because 0.5 could mean half, or half a percent. */
function readPercent(text: string): number {
  const percent = /^(?:\d*\.?\d+ ?%|0)$/.test(text.trim()) ? parseFloat(text) : NaN
  if (percent <= 100) return percent
  throw new InvalidArgumentError('Give a percentage from 0% to 100% with its sign, such as 1% or 0.5%.')
}
