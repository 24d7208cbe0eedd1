import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import type { AddressInfo, Server } from 'node:net'
import express from 'express'
import { downloadApp } from './download.js'
import { exportsApp } from './exports.js'
import { loadSheddingApp } from './load-shedding.js'
import { loginApp } from './login.js'
import { modelProxyApp } from './model-proxy.js'
import { plansApp } from './plans.js'

const operatorToken = randomUUID()

const app = express()
  .use('/login', loginApp(operatorToken))
  .use('/model', modelProxyApp())
  .use('/plans', plansApp(process.env.DATABASE ?? 'plans.db'))
  .use('/exports', exportsApp())
  .use('/shop', loadSheddingApp('5/s'))
  .use(downloadApp(import.meta.filename, '500B/s'))

let server: Server
try {
  server = app.listen(Number(process.env.PORT ?? 0), '127.0.0.1')
  await once(server, 'listening')
} catch (error) {
  console.error(
    `Cannot listen (${(error as Error).message}). Set PORT to another port, or to 0 for any free one.`,
  )
  process.exit(1)
}

const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
const json = `-H 'content-type: application/json' -d`

console.log(`Listening on ${url}
Five wrong passwords get a 401, and the sixth a 429. Then unban:
  curl -i ${json} '{"account":"demo","password":"wrong"}' "${url}/login?try=[1-6]"
  curl -i -H 'authorization: Bearer ${operatorToken}' ${json} '{"account":"demo","address":"127.0.0.1"}' "${url}/login/unban"
A streamed reply, charged by its length:
  curl -iN -H 'x-api-key: demo-1' ${json} '{"prompt":"Hello there"}' "${url}/model"
A plan of three requests a month, which a restart does not refill. Then upgrade:
  curl -H 'x-api-key: demo-free' "${url}/plans/data?try=[1-4]" "${url}/plans/usage"
  curl -H 'x-api-key: demo-free' -X POST "${url}/plans/upgrade"
Six exports of a second each, two at a time:
  curl -Z --parallel-immediate -X POST "${url}/exports?try=[1-6]"
Browsing is shed, and checkout still works:
  curl "${url}/shop/catalogue?try=[1-6]" --next -X POST "${url}/shop/checkout"
This server's own code, at 500 bytes a second:
  curl -N "${url}/download"`)
