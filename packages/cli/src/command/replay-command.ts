import { writeFile } from 'node:fs/promises'
import { type AlgorithmName, parseDuration } from '@spillway/core'
import { type Command, InvalidArgumentError, Option } from 'commander'
import { InputError, getErrorMessage } from '../input-error.js'
import { ALGORITHMS, withAlgorithm } from '../replay/compare.js'
import { checkLimits, decide } from '../replay/decide.js'
import { type Limits, readsRequests } from '../replay/limits.js'
import { summariseDecisions } from '../replay/replay.js'
import { createTimeline } from '../replay/timeline.js'
import { formatConfigLines } from '../report/config-lines.js'
import { getLogFacts, type Findings, type Run } from '../report/findings.js'
import { renderReplayHtml } from '../report/html.js'
import { formatJson, formatReplayText } from '../report/text.js'
import { loadConfig } from './config.js'
import { type InputFlags, readInput, type Terminal, withInput } from './input.js'

interface ReplayFlags extends InputFlags {
  rate?: string
  capacity?: string
  algorithm?: AlgorithmName
  timeZone?: string
  anchor?: string
  config?: string
  compare?: boolean
  html?: string
  top: number
  burstWindow: number
}

export function addReplayCommand(program: Command, terminal: Terminal): void {
  const command = program
    .command('replay')
    .description('show what a limit would have allowed and refused')
    .option('--rate <rate>', 'the average for each client, such as 10/min')
    .option('--capacity <tokens>', "the largest burst (default: the rate's tokens)")
    .addOption(new Option('--algorithm <name>', 'how tokens come back').choices([...ALGORITHMS, 'calendar']))
    .option('--time-zone <name>', "a calendar limit's zone, such as Europe/Berlin (default: UTC)")
    .option('--anchor <date>', "where a calendar limit's periods begin, such as 2027-01-31")
    .addOption(
      new Option('--config <file>', 'a module whose default export is the options of rateLimit').conflicts([
        'rate',
        'capacity',
        'algorithm',
        'timeZone',
        'anchor',
      ]),
    )
    .option('--compare', 'set the five algorithms side by side')
    .option('--html <file>', 'write a self-contained report with plots over time', readReportPath)
    .option('--top <count>', 'how many of the clients refused most to list', readCount, 10)
    .addOption(
      new Option('--burst-window <duration>', 'the span in which a burst is counted')
        .argParser(readWindow)
        .default(1000, '1s'),
    )
  withInput(command)
    .option('--method-field <name>', 'the JSON field that holds the method')
    .option('--path-field <name>', 'the JSON field that holds the path')
    .action((paths: string[], flags: ReplayFlags) => runReplay(paths, flags, terminal))
}

async function runReplay(paths: string[], flags: ReplayFlags, terminal: Terminal): Promise<void> {
  const [limits, description] = await chooseLimits(flags, terminal)
  checkLimits(limits)
  const ipv6Subnet = flags.ipv6Subnet ?? limits.ipv6Subnet
  const log = await readInput(paths, { ...flags, ipv6Subnet, keepTargets: readsRequests(limits) }, terminal)

  const run = (name: string, options: Limits): Run => {
    const decisions = decide(log, options)
    const result = summariseDecisions(log, decisions, { top: flags.top, burstWindowMs: flags.burstWindow })
    return {
      name,
      result,
      timeline: flags.html === undefined ? undefined : createTimeline(log, decisions.admitted),
    }
  }
  const findings: Findings = {
    facts: getLogFacts(log),
    limits: description,
    configured: flags.config === undefined ? [] : formatConfigLines(limits),
    chosen: run(description, limits),
    compared: flags.compare ? ALGORITHMS.map((name) => run(name, withAlgorithm(limits, name))) : [],
  }
  if (flags.html !== undefined) await writeReport(flags.html, findings)
  terminal.stdout.write(flags.json ? formatReplayJson(findings) : formatReplayText(findings))
}

async function chooseLimits(
  { config, rate, capacity, algorithm, timeZone, anchor }: ReplayFlags,
  { stderr }: Terminal,
): Promise<[limits: Limits, description: string]> {
  if (config !== undefined) {
    const { limits, ignored } = await loadConfig(config)
    if (ignored.length > 0) stderr.write(`note: A replay leaves out these options: ${ignored.join(', ')}.\n`)
    if (ignored.includes('trustProxy'))
      stderr.write('note: Give --trust-proxy for the proxies in front of the server that wrote the log.\n')
    return [limits, `those of ${config}`]
  }
  if (rate === undefined) throw new InputError('Give a limit, as in --rate 10/min, or --config limits.mjs.')
  const parts = [
    `${rate} for each client`,
    capacity && `capacity ${capacity}`,
    algorithm,
    timeZone,
    anchor && `from ${anchor}`,
  ]
  return [{ rate, capacity, algorithm, timeZone, anchor }, parts.filter(Boolean).join(', ')]
}

function formatReplayJson({ facts, chosen, compared }: Findings): string {
  const algorithms = compared.map(({ name, result }) => ({ algorithm: name, ...result }))
  return formatJson({ ...chosen.result, ...facts, ...(algorithms.length > 0 && { algorithms }) })
}

async function writeReport(path: string, findings: Findings): Promise<void> {
  await writeFile(path, renderReplayHtml(findings)).catch((error: unknown) => {
    throw new InputError(`Cannot write ${path}: ${getErrorMessage(error)}`, { cause: error })
  })
}

/** `--html access.log*` is an easy mistake, and must not overwrite a log. */
function readReportPath(path: string): string {
  if (/\.html?$/i.test(path)) return path
  throw new InvalidArgumentError('Give a name that ends in .html, so that the report cannot overwrite a log.')
}

function readCount(text: string): number {
  if (/^\d+$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Give a whole number.')
}

function readWindow(text: string): number {
  const ms = parseDuration(text, '--burst-window')
  if (ms > 0) return ms
  throw new InvalidArgumentError('Give a duration above 0, such as 10s.')
}
