import { createRequire } from 'node:module'
import { SpillwayError } from '@spillway/core'
import { Command, CommanderError } from 'commander'
import { escapeLines } from '../escape.js'
import { InputError } from '../input-error.js'
import type { Terminal } from './input.js'
import { addReplayCommand } from './replay-command.js'
import { addTuneCommand } from './tune-command.js'

/** Runs the `spillway` command, and resolves with its exit code. */
export async function main(args: readonly string[], terminal: Terminal = process): Promise<number> {
  const { version } = createRequire(import.meta.url)('@spillway/cli/package.json') as { version: string }
  const program = new Command('spillway')
    .description('Replay access logs through a rate limit, and choose limits.')
    .version(version)
    .exitOverride()
    .configureOutput({
      writeOut: (text) => terminal.stdout.write(text),
      writeErr: (text) => terminal.stderr.write(text),
    })
  addReplayCommand(program, terminal)
  addTuneCommand(program, terminal)
  try {
    await program.parseAsync(args, { from: 'user' })
    return 0
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode
    if (!(error instanceof InputError || error instanceof SpillwayError)) throw error
    terminal.stderr.write(`error: ${escapeLines(error.message)}\n`)
    return 1
  }
}
