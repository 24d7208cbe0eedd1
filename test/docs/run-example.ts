import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer, get } from 'node:http'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import express from 'express'
import { Redis } from 'ioredis'
import ts from 'typescript'
import { vi } from 'vitest'

const require = createRequire(import.meta.url)
const AsyncFunction = (async () => {}).constructor
const ignore = () => {}

/** A decision is watched from a second after it is made. */
async function collectGarbage() {
  setFlagsFromString('--expose-gc')
  for (const ms of [1100, 50, 50]) await sleep(ms).then(() => runInNewContext('gc')())
}

/**
 * Runs a sample on the built packages, and then sends its app one request, or so many. Its Redis client is closed.
 * Resolves with every error and warning, as `{ code, message }`.
 */
export async function runExample(
  source,
  { headers, headersOf = () => headers, onUnixSocket, requests = 1, collectsGarbage } = {},
) {
  const faults = []
  const warnings = vi
    .spyOn(process, 'emitWarning')
    .mockImplementation((message, { code }) => faults.push({ code, message }))
  const folder = mkdtempSync(join(tmpdir(), 'spillway-docs-'))
  const client = new Redis(join(folder, 'redis'), { lazyConnect: true })
  client.disconnect()
  const app = express()
  const server = createServer(app)
  const scope = {
    app,
    server,
    client,
    require,
    exports: {},
    rateLimit: require('spillway/express').rateLimit,
    log: { info: ignore, error: ignore },
    handle: ignore,
    handler: (req, res) => res.end(),
    authenticate(req, res, next) {
      req.user = { id: 'alice' }
      next()
    },
  }

  try {
    const script = ts.transpile(source, { module: ts.ModuleKind.CommonJS, target: ts.ScriptTarget.ES2023 })
    await new AsyncFunction(...Object.keys(scope), script)(...Object.values(scope))
    app.use((error, req, res, next) => {
      faults.push(error)
      next()
    })
    const socketPath = onUnixSocket ? join(folder, 'app') : undefined
    await once(server.listen(socketPath ?? { host: '127.0.0.1', port: 0 }), 'listening')
    const target = { socketPath, host: '127.0.0.1', port: server.address().port, path: '/users/7' }
    for (let sent = 0; sent < requests; sent++)
      await new Promise((resolve) => {
        get({ ...target, headers: headersOf(sent), agent: false }, (response) => response.resume())
          .on('error', ignore) // an example may drop the connection
          .on('close', resolve)
      })
    if (collectsGarbage) await collectGarbage()
  } catch (error) {
    faults.push(error)
  } finally {
    server.close()
    warnings.mockRestore()
    rmSync(folder, { recursive: true, force: true })
  }
  return faults.map(({ code, message }) => ({ code, message }))
}
