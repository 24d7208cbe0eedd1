import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { onCore } from './cores.js'

const contenderProcess = fileURLToPath(new URL('contender-process.js', import.meta.url))

export function launch(suite, spec, core) {
  const node = [process.execPath, '--expose-gc', contenderProcess, suite, JSON.stringify(spec)]
  const [command, ...args] = onCore(core, node)
  const child = spawn(command, args, {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    env: { ...process.env, NODE_ENV: 'production' },
  })
  const exited = once(child, 'exit')
  const nextMessage = async () => {
    const [message] = await Promise.race([once(child, 'message'), exited])
    if (child.exitCode === null && child.signalCode === null) return message
    throw new Error(`The contender ${JSON.stringify(spec)} failed.`)
  }
  return {
    name: spec.name,
    ready: nextMessage,
    async round() {
      child.send('round', () => {}) // a process that has died is reported by nextMessage
      return (await nextMessage()).result
    },
    async stop() {
      child.kill()
      await exited
    },
  }
}

/**
 * Gives each named contender a process, so that none shares a heap or compiled code with another, and runs
 * their rounds in turn, so that a slow spell of the machine falls on all alike.
 *
 * `suite` is the URL of the module whose `prepare({ name, ...spec })` sets a contender up. `launches` repeats
 * the whole in fresh processes, because two processes never optimise the same code quite alike. `core` is the
 * index of a core to keep them on.
 *
 * Returns each name's results, in the order of the rounds.
 */
export async function compare({ suite, names, spec, rounds, launches = 1, core }) {
  const results = Object.fromEntries(names.map((name) => [name, []]))
  for (let launched = 0; launched < launches; launched++) {
    const contenders = []
    try {
      for (const name of names) {
        contenders.push(launch(suite, { name, ...spec }, core))
        await contenders.at(-1).ready()
      }
      for (let round = 0; round < rounds; round++) {
        for (const contender of contenders) results[contender.name].push(await contender.round())
        contenders.push(contenders.shift()) // nobody always goes first
      }
    } finally {
      await Promise.all(contenders.map((contender) => contender.stop()))
    }
  }
  return results
}
