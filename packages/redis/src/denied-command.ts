import type { Script } from './clients/client.js'

/** The replies of Redis 6 and later to a command that an ACL, a host or `rename-command` denies to a script. */
const DENIAL =
  /can't run this command|no permissions to run|not allowed from script|unknown \w* ?command called from/i

/**
 * Returns an error that names the command which the server denied to `script`, or else `error` itself.
 * Most servers report only the line number.
 */
export function explainDeniedCommand(error: unknown, script: Script): unknown {
  if (!(error instanceof Error) || !DENIAL.test(error.message)) return error
  const lineNumber = Number(/user_script:(\d+)/.exec(error.message)?.[1])
  const command = script.text.split('\n')[lineNumber - 1]?.match(/\bcall\('([A-Z]+)'/)?.[1]
  if (command === undefined) return error
  return new Error(
    `The server denies ${command} in scripts, which the store requires. ` +
      `Add +${command.toLowerCase()} to the user's ACL, or use a server that allows it.`,
    { cause: error },
  )
}
