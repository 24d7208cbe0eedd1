import { fork } from 'node:child_process'
import cluster from 'node:cluster'
import { once } from 'node:events'
import { join } from 'node:path'
import { nodeCluster } from './backends.js'

const SCRIPT = join(import.meta.dirname, 'member-process.js')
const LIMITER_METHODS = ['take', 'peek', 'refund', 'reset', 'usage', 'stats', 'close']
const HOST_METHODS = ['outages', 'getStoreErrors', 'countAdmitted']
const DECISION_METHODS = ['settle', 'charge', 'release']
const ADMIN_METHODS = ['block', 'override', 'overrideAll', 'grant', 'overrides', 'lift']

const bindMethods = (methods, call) =>
  Object.fromEntries(methods.map((method) => [method, (...args) => call(method, ...args)]))

/** An asynchronous proxy for the limiter with `options`. `callAll` reaches a `createMemberHost`, in any process. */
export function createLimiterProxy(callAll, options) {
  const call = async (method, ...args) => (await callAll(options, method, [args]))[0]
  return {
    ...bindMethods([...LIMITER_METHODS, ...HOST_METHODS], call),
    /** The first call of one of its methods creates the admin. */
    admin: bindMethods(ADMIN_METHODS, (...args) => call('callAdmin', ...args)),
    takeAtOnce: (key, count) => callAll(options, 'take', Array(count).fill([key])),
    /** As `take`, but resolves with `{ allowed, settle, charge, release }`. */
    async acquire(...takeArguments) {
      const { allowed, index } = await call('acquire', ...takeArguments)
      return { allowed, ...bindMethods(DECISION_METHODS, (...args) => call('callDecision', index, ...args)) }
    },
    /** `used` of the first limit. */
    getUsed: async (key) => (await call('usage', key))[0].used,
  }
}

function forkWorker(args) {
  cluster.setupPrimary({ exec: SCRIPT, args, execArgv: [] })
  return cluster.fork()
}

/**
 * Starts a process with one shared store: `{ pid, worker, limiter, stop }`. `library` is the URL of the Spillway to load,
 * by default the built packages, and `store` holds the store's options. `worker` is defined on node:cluster only.
 */
export async function startMember(backend, port, { library, store } = {}) {
  const args = [JSON.stringify({ backend: backend.name, port, library, store })]
  const worker = backend === nodeCluster ? forkWorker(args) : undefined
  const child = worker?.process ?? fork(SCRIPT, args, { execArgv: [] })
  const exited = once(child, 'exit')
  const died = exited.then(([code]) =>
    Promise.reject(new Error(`A member of the fleet exited with ${code}.`)),
  )
  const pending = new Map()
  let lastCallId = 0
  await Promise.race([once(child, 'message'), died])
  child.on('message', ({ callId, results, error }) => {
    if (callId === undefined) return
    pending.get(callId)(error === undefined ? results : Promise.reject(new Error(error)))
    pending.delete(callId)
  })

  function callAll(options, method, argumentLists) {
    const reply = new Promise((resolve) => pending.set(++lastCallId, resolve))
    child.send({ callId: lastCallId, options, method, argumentLists })
    return Promise.race([reply, died])
  }

  return {
    pid: child.pid,
    worker,
    limiter: (options) => createLimiterProxy(callAll, options),
    stop: () => (child.kill('SIGKILL'), exited),
  }
}
