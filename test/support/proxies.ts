// Real reverse proxies on loopback. Each runs until the test ends.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { get } from 'node:http'
import { connect } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { onTestFinished, vi } from 'vitest'
import { nginxBinary } from '../../scripts/nginx-binary.js'
import { freePort } from './redis/servers.js'

function createDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'spillway-'))
  onTestFinished(() => rmSync(directory, { recursive: true }))
  return directory
}

export const createSocketPath = () => join(createDirectory(), 'http.sock')

/** Spawns `command` beside a file named `config`, and resolves to its port once that accepts connections. */
async function startProxy(command, args, createConfig) {
  const cwd = createDirectory()
  const port = await freePort()
  writeFileSync(join(cwd, 'config'), createConfig(port))
  const env = { ...process.env, HOME: cwd, XDG_CONFIG_HOME: cwd, XDG_DATA_HOME: cwd }
  const child = spawn(command, args, { cwd, env, stdio: ['ignore', 'ignore', 'pipe'] })
  let stderr = ''
  child.stderr.on('data', (chunk) => (stderr += chunk))
  await once(child, 'spawn')
  const exited = once(child, 'exit')
  onTestFinished(async () => {
    child.kill('SIGKILL')
    await exited
  })
  const connectOnce = async () => {
    const socket = connect(port, '127.0.0.1')
    await once(socket, 'connect')
    socket.destroy()
  }
  await vi.waitFor(connectOnce, { timeout: 10_000 }).catch((cause) => {
    throw new Error(`${command} is not listening on port ${port}:\n${stderr}`, { cause })
  })
  return port
}

export function startNginx(upstreamPort) {
  const temporaryPaths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path ${name};`,
  )
  return startProxy(
    nginxBinary(),
    ['-p', '.', '-c', 'config', '-e', 'stderr'],
    (port) => `daemon off; master_process off; pid pid; error_log stderr; events {}
      http {
        access_log off; ${temporaryPaths.join(' ')}
        server {
          listen 127.0.0.1:${port};
          location / {
            proxy_pass http://127.0.0.1:${upstreamPort};
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
          }
        }
      }`,
  )
}

/** `directives` go in the `reverse_proxy` block. */
export function startCaddy(upstreamPort, directives = '') {
  return startProxy(
    'caddy',
    ['run', '--adapter', 'caddyfile', '--config', 'config'],
    (port) => `{
        admin off
        auto_https off
      }
      http://:${port} {
        bind 127.0.0.1
        reverse_proxy 127.0.0.1:${upstreamPort} {
          ${directives}
        }
      }`,
  )
}

/** Sends a request from `localAddress`, with an `X-Forwarded-For` entry that must be ignored. Resolves to the body. */
export async function sendThroughProxy(port, localAddress) {
  const headers = { 'x-forwarded-for': '198.51.100.1' }
  const [response] = await once(
    get({ host: '127.0.0.1', port, localAddress, headers, agent: false }),
    'response',
  )
  return text(response)
}
