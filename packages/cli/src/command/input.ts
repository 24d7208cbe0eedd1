// What both commands share: the logs that they read, and the flags that say how.
import { statSync } from 'node:fs'
import type { Readable, Writable } from 'node:stream'
import progress from 'cli-progress'
import type { Command } from 'commander'
import { InputError } from '../input-error.js'
import type { Log } from '../log/log.js'
import { readLog, type ReadOptions } from '../log/read-log.js'

export interface Terminal {
  readonly stdin: Readable & { isTTY?: boolean }
  readonly stdout: Writable
  readonly stderr: Writable & { isTTY?: boolean }
}

export interface InputFlags extends Omit<ReadOptions, 'trustProxy'> {
  trustProxy?: string
  proxyHeader?: string
  json?: boolean
}

export function withInput(command: Command): Command {
  return command
    .argument('[logs...]', 'log files, plain or .gz; - or none for standard input')
    .option('--json', 'print JSON')
    .option('--ipv6-subnet <bits>', 'the leading bits of an IPv6 address that make one client (default: 56)')
    .option(
      '--trust-proxy <proxies>',
      'the proxies in front of the server that wrote the log: their number, or their addresses',
    )
    .option(
      '--proxy-header <name>',
      'the header in which those addresses name the client (default: x-forwarded-for)',
    )
    .option('--client-field <name>', 'the JSON field that names the client, such as req.user.id')
    .option('--time-field <name>', 'the JSON field that holds the time')
}

export async function readInput(
  paths: readonly string[],
  flags: InputFlags,
  { stdin, stderr }: Terminal,
): Promise<Log> {
  const options = { ...flags, trustProxy: getTrustProxy(flags) }
  if (paths.length === 0 && stdin.isTTY)
    throw new InputError('Name a log file, or pipe a log to standard input.')
  const sources = (paths.length === 0 ? ['-'] : paths).map((path) => (path === '-' ? stdin : path))
  const total = paths.reduce((sum, path) => sum + getFileSize(path), 0)
  if (!stderr.isTTY || total === 0) return readLog(sources, options)

  const format = 'Reading {bar} {percentage}%, {eta_formatted} left'
  // With `linewrap`, the bar changes no terminal setting that would persist after an interrupt.
  const bar = new progress.SingleBar(
    { format, stream: stderr, clearOnComplete: true, linewrap: true },
    progress.Presets.shades_classic,
  )
  bar.start(total, 0)
  try {
    return await readLog(sources, { ...options, onBytes: (bytes) => bar.increment(bytes) })
  } finally {
    bar.stop()
  }
}

function getTrustProxy({ trustProxy, proxyHeader }: InputFlags): ReadOptions['trustProxy'] {
  if (proxyHeader === undefined) return trustProxy
  if (trustProxy === undefined || /^\d+$/.test(trustProxy.trim()))
    throw new InputError("--proxy-header needs the proxies' addresses, as in --trust-proxy 10.0.0.0/8.")
  return { header: proxyHeader, from: trustProxy }
}

/** Ignores errors, which are reported when the file is read. */
function getFileSize(path: string): number {
  try {
    return statSync(path).size
  } catch {
    return 0
  }
}
