// Real Redis servers on free loopback ports. REDIS_SERVER names another binary, such as Valkey's.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Redis } from 'ioredis'

const HOST = '127.0.0.1'
const SLOTS = 16384
const PORT_ATTEMPTS = 5
const STARTUP_TIMEOUT_MS = 25_000

/** Becomes the server, and leaves a watcher that kills it when our pipe closes, however this process ends. */
const TIED_TO_PARENT = 'exec 3<&0; (read _ <&3; kill -9 $$) >/dev/null 2>&1 & exec "$@"'

export async function freePort() {
  const server = createServer().listen(0, HOST)
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

async function waitForServerState(what, isDone) {
  const deadline = Date.now() + STARTUP_TIMEOUT_MS
  while (!(await isDone())) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}.`)
    await sleep(20)
  }
}

class Server {
  host = HOST
  #folder = mkdtempSync(join(tmpdir(), 'spillway-redis-'))
  #args
  #child
  #closed

  constructor(port, args, config) {
    this.port = port
    this.url = `redis://${HOST}:${port}`
    const file = join(this.#folder, 'redis.conf')
    writeFileSync(file, `bind ${HOST}\nport ${port}\n${config}\n`)
    this.#args = [file, ...args.map(String)]
  }

  get pid() {
    return this.#child.pid
  }

  /** Runs one command on a connection of its own, so it works across restarts. */
  async command(...args) {
    const client = new Redis({ host: HOST, port: this.port, protocol: 2, retryStrategy: null })
    try {
      return await client.on('error', () => {}).call(...args)
    } finally {
      client.disconnect()
    }
  }

  /** Kills the server if it runs, and starts it again on the same port, empty. */
  async restart() {
    await this.kill()
    const binary = process.env.REDIS_SERVER || 'redis-server'
    const child = spawn('sh', ['-c', TIED_TO_PARENT, 'sh', binary, ...this.#args], { cwd: this.#folder })
    this.#child = child
    this.#closed = once(child, 'close')
    let log = ''
    await new Promise((resolve, reject) => {
      const read = (text) => {
        log = (log + text).slice(-4000)
        if (/ready to accept connections|\+monitor/i.test(log)) resolve()
      }
      child.stdout.on('data', read)
      child.stderr.on('data', read)
      this.#closed.then(() => reject(new Error(`${binary} did not start:\n${log}`)), reject)
    })
  }

  async kill() {
    this.#child?.kill('SIGKILL')
    await this.#closed
  }

  /** Connections stay open, and nothing is answered until `thaw`. */
  freeze() {
    this.#child.kill('SIGSTOP')
  }

  thaw() {
    this.#child.kill('SIGCONT')
  }

  async stop() {
    await this.kill()
    rmSync(this.#folder, { recursive: true, force: true })
  }
}

/** Another process may take a free port before the server binds it. */
async function launch(getArgs, config = 'save ""') {
  for (let attempt = 1; ; attempt++) {
    const server = new Server(await freePort(), await getArgs(), config)
    try {
      await server.restart()
      return server
    } catch (error) {
      await server.stop()
      if (attempt === PORT_ATTEMPTS || !/already in use/i.test(error.message)) throw error
    }
  }
}

/** Gives what `build` returns a `stop` for all the servers that it adds, and stops them if it fails. */
async function group(build) {
  const servers = []
  const stop = async () => void (await Promise.all(servers.map((server) => server.stop())))
  const add = async (starting) => servers[servers.push(await starting) - 1]
  try {
    return { ...(await build(add)), stop }
  } catch (error) {
    await stop()
    throw error
  }
}

/** One server: `{ host, port, url, pid, command, kill, restart, freeze, thaw, stop }`. */
export function startRedis({ args = [] } = {}) {
  return launch(() => args)
}

/** One server in cluster mode that holds every slot, as some hosted ones do. */
export function startClusterOfOne() {
  return group(async (add) => {
    const node = await add(
      launch(async () => ['--cluster-enabled', 'yes', '--cluster-port', await freePort()]),
    )
    await node.command('CLUSTER', 'ADDSLOTSRANGE', 0, SLOTS - 1)
    await waitForServerState('the cluster', async () =>
      /cluster_state:ok/.test(await node.command('CLUSTER', 'INFO')),
    )
    return { port: node.port, url: node.url, command: node.command.bind(node) }
  })
}

/** Three primaries with a third of the slots each, in order: `{ nodes, ports, stop }`. A node also has its `id`. */
export function startCluster({ args = [] } = {}) {
  const clustered = async () => ['--cluster-enabled', 'yes', '--cluster-port', await freePort(), ...args]
  return group(async (add) => {
    const nodes = []
    for (let index = 0; index < 3; index++) {
      const node = await add(launch(clustered))
      const firstSlot = (third) => Math.round((third * SLOTS) / 3)
      node.id = await node.command('CLUSTER', 'MYID')
      await node.command('CLUSTER', 'SET-CONFIG-EPOCH', index + 1)
      await node.command('CLUSTER', 'ADDSLOTSRANGE', firstSlot(index), firstSlot(index + 1) - 1)
      const [, busPort] = await node.command('CONFIG', 'GET', 'cluster-port')
      for (const earlier of nodes) await earlier.command('CLUSTER', 'MEET', HOST, node.port, busPort)
      nodes.push(node)
    }
    for (const node of nodes)
      await waitForServerState('the cluster', async () =>
        /cluster_state:ok/.test(await node.command('CLUSTER', 'INFO')),
      )
    return { nodes, ports: nodes.map(({ port }) => port) }
  })
}

/**
 * A primary, its replica and a Sentinel: `{ name, port, primary, replica, sentinel, failover, stop }`.
 * `port` is the Sentinel's. `failover` kills the primary once the replica has caught up, and awaits the promotion.
 */
export function startSentinel() {
  const name = 'primary'
  return group(async (add) => {
    const primary = await add(startRedis({ args: ['--repl-diskless-sync-delay', 0] }))
    const replica = await add(startRedis({ args: ['--replicaof', HOST, primary.port] }))
    async function replicated() {
      const mark = String(performance.now())
      await primary.command('SET', 'replication-mark', mark, 'PX', STARTUP_TIMEOUT_MS)
      await waitForServerState(
        'the replica',
        async () => (await replica.command('GET', 'replication-mark')) === mark,
      )
    }
    await replicated()

    const config = [
      `sentinel monitor ${name} ${HOST} ${primary.port} 1`,
      `sentinel down-after-milliseconds ${name} 1000`,
      `sentinel failover-timeout ${name} 3000`,
    ]
    const sentinel = await add(launch(() => ['--sentinel'], config.join('\n')))
    const ask = (question) => sentinel.command('SENTINEL', question, name)
    await waitForServerState('Sentinel to find the replica', async () =>
      (await ask('REPLICAS')).flat().includes('ok'),
    )

    async function failover() {
      await replicated()
      await primary.kill()
      await waitForServerState(
        'the failover',
        async () => (await ask('GET-MASTER-ADDR-BY-NAME'))[1] === `${replica.port}`,
      )
    }
    return { name, port: sentinel.port, primary, replica, sentinel, failover }
  })
}
