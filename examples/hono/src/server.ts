import { once } from 'node:events'
import type { AddressInfo, Server } from 'node:net'
import { serve } from '@hono/node-server'
import { app } from './app.js'

let server: Server
try {
  server = serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(process.env.PORT ?? 0) })
  await once(server, 'listening')
} catch (error) {
  console.error(
    `Cannot listen (${(error as Error).message}). Set PORT to another port, or to 0 for any free one.`,
  )
  process.exit(1)
}
const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`

console.log(`Listening on ${url}`)
console.log('Five requests pass, and the sixth gets a 429:')
console.log(`  curl -i "${url}/?request=[1-6]"`)
