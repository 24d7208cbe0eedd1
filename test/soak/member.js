import { fork } from 'node:child_process'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'

const ANSWER_MS = 60_000
const EXIT_MS = 10_000
const MAX_OUTPUT = 2000
const STARTED_AT = Date.now()

/** A server process, as the soak sees it. */
export class Member {
  /** The start of what it has printed, which should be nothing. */
  output = ''
  #child
  #closed

  constructor(framework, backends) {
    const addresses = Object.fromEntries(
      Object.entries(backends).map(([store, { address }]) => [store, address]),
    )
    this.framework = framework
    this.#child = fork(
      new URL('server/main.js', import.meta.url),
      [framework, JSON.stringify({ addresses, startedAt: STARTED_AT })],
      {
        execArgv: ['--expose-gc'],
        silent: true,
      },
    )
    this.#closed = new Promise((resolve) =>
      this.#child.once('exit', (code, signal) => resolve(signal ?? code)),
    )
    const keep = (text) => (this.output = (this.output + text).slice(0, MAX_OUTPUT))
    this.#child.on('error', keep)
    this.#child.stdout.on('data', keep)
    this.#child.stderr.on('data', keep)
  }

  async started() {
    this.port = (await this.#answer()).port
  }

  ask(...question) {
    this.#child.send(question)
    return this.#answer()
  }

  /** Has it close its server, limiters and client. Resolves to its exit code, or undefined if it stays. */
  stop() {
    this.#child.send(['stop'])
    return Promise.race([this.#closed, sleep(EXIT_MS, undefined, { ref: false })])
  }

  async kill() {
    this.#child.kill('SIGKILL')
    await this.#closed
  }

  async #answer() {
    try {
      return (await once(this.#child, 'message', { signal: AbortSignal.timeout(ANSWER_MS) }))[0]
    } catch (cause) {
      throw new Error(`The ${this.framework} server does not answer. ${this.output}`, { cause })
    }
  }
}
