// A real PostgreSQL server on a free loopback port, with its default durability and a scratch data folder.
import { execFile, execFileSync, spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { chownSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { postgresBinary } from '../../../scripts/postgres-binary.js'
import { freePort } from '../redis/servers.js'

const HOST = '127.0.0.1'
const USER = 'postgres'
const PORT_ATTEMPTS = 5
const SETTINGS = [`listen_addresses=${HOST}`, 'unix_socket_directories=', 'shared_buffers=32MB']

/** Becomes the server, and leaves a watcher that ends it, even frozen, when our pipe closes. */
export const TIED_TO_PARENT =
  'exec 3<&0; (read _ <&3; kill -QUIT $$; kill -CONT $$) >/dev/null 2>&1 & exec "$@"'

/** PostgreSQL refuses to run as root. */
export function account() {
  if (process.getuid() !== 0) return {}
  const id = (flag) => Number(execFileSync('id', [flag, USER]))
  return { uid: id('-u'), gid: id('-g') }
}

/** Each connection has a process in a session of its own, so a signal to the group would miss it. */
function signalChildren(parent, signal) {
  const { stdout } = spawnSync('ps', ['-A', '-o', 'pid=', '-o', 'ppid='], { encoding: 'utf8' })
  for (const line of stdout.trim().split('\n')) {
    const [pid, parentPid] = line.trim().split(/\s+/).map(Number)
    try {
      if (parentPid === parent) process.kill(pid, signal)
    } catch (error) {
      if (error.code !== 'ESRCH') throw error
    }
  }
}

async function launch() {
  const port = await freePort()
  const folder = mkdtempSync(join(tmpdir(), 'spillway-postgres-'))
  const options = { ...account(), cwd: folder, env: { PATH: process.env.PATH, LC_ALL: 'C' } }
  let child, closed

  /** A frozen parent starts no new process, so none is missed. */
  function signalAll(signal) {
    if (child?.kill('SIGSTOP')) signalChildren(child.pid, signal)
  }

  function thaw() {
    signalAll('SIGCONT')
    child?.kill('SIGCONT')
  }

  /** SIGQUIT is a crash to the data and the clients, but unlike SIGKILL it frees the shared memory. */
  async function kill() {
    child?.kill('SIGQUIT')
    thaw()
    await closed
  }

  async function restart() {
    await kill()
    const settings = [...SETTINGS, `port=${port}`].flatMap((setting) => ['-c', setting])
    const command = [postgresBinary('postgres'), '-D', folder, ...settings]
    child = spawn('sh', ['-c', TIED_TO_PARENT, 'sh', ...command], options)
    closed = once(child, 'close')
    let log = ''
    await new Promise((resolve, reject) => {
      child.stderr.on('data', (text) => {
        log = (log + text).slice(-4000)
        if (/ready to accept connections/.test(text)) resolve()
      })
      closed.then(() => reject(new Error(`postgres did not start:\n${log}`)), reject)
    })
  }

  async function stop() {
    await kill()
    rmSync(folder, { recursive: true, force: true })
  }

  try {
    if (options.uid) chownSync(folder, options.uid, options.gid)
    const args = ['-D', folder, '-U', USER, '-A', 'trust', '-E', 'UTF8', '--no-sync']
    await promisify(execFile)(postgresBinary('initdb'), args, options)
    await restart()
  } catch (error) {
    await stop()
    throw error
  }
  const connection = { host: HOST, port, user: USER, database: 'postgres' }
  return { port, connection, stop, kill, restart, freeze: () => signalAll('SIGSTOP'), thaw }
}

/**
 * `{ port, connection, stop, kill, restart, freeze, thaw }`, where `connection` holds the options of a `pg.Pool`.
 * `restart` crashes the server and keeps its data. After `freeze`, connections stay open and nothing is answered.
 */
export const startPostgres = () => onFreePort(launch)

export async function onFreePort(start) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start()
    } catch (error) {
      // Another process may take a free port before the server binds it.
      if (attempt === PORT_ATTEMPTS || !/already in use/i.test(error.message)) throw error
    }
  }
}
