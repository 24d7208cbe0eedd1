// A real PgBouncer in transaction mode, before one of our servers.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { postgresBinary } from '../../../scripts/postgres-binary.js'
import { freePort } from '../redis/servers.js'
import { account, onFreePort, TIED_TO_PARENT } from './server.js'

async function launch({ host, port: serverPort, user, database }, settings) {
  const port = await freePort()
  const folder = mkdtempSync(join(tmpdir(), 'spillway-pgbouncer-'))
  chmodSync(folder, 0o755)
  const lines = [
    '[databases]',
    `${database} = host=${host} port=${serverPort} user=${user}`,
    '[pgbouncer]',
    ...[`listen_addr = ${host}`, `listen_port = ${port}`, 'unix_socket_dir =', 'auth_type = any'],
    // Each transaction gets another session than the last.
    ...['pool_mode = transaction', 'server_round_robin = 1', ...settings],
  ]
  writeFileSync(join(folder, 'pgbouncer.ini'), lines.join('\n'), { mode: 0o644 })
  const command = [postgresBinary('pgbouncer'), 'pgbouncer.ini']
  const child = spawn('sh', ['-c', TIED_TO_PARENT, 'sh', ...command], { ...account(), cwd: folder })
  const closed = once(child, 'close').finally(() => rmSync(folder, { recursive: true }))
  let log = ''
  await new Promise((resolve, reject) => {
    child.stderr.on('data', (text) => /process up/.test((log = (log + text).slice(-4000))) && resolve())
    closed.then(() => reject(new Error(`pgbouncer did not start:\n${log}`)), reject)
  })
  return { connection: { host, port, user, database }, stop: () => (child.kill('SIGKILL'), closed) }
}

/** `{ connection, stop }`. `settings` are further lines of its configuration. */
export const startPgBouncer = (connection, settings = []) => onFreePort(() => launch(connection, settings))
