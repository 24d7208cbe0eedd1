import { once } from 'node:events'
import type { AddressInfo } from 'node:net'
import { app } from './app.js'

async function listen(port: number): Promise<string> {
  const server = app.listen(port, '127.0.0.1')
  await once(server, 'listening')
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
}

function stop(problem: string): never {
  console.error(`${problem} Set PORT to another port, or to 0 for any free one.`)
  process.exit(1)
}

async function listenAsAsked(port: string): Promise<string> {
  if (!/^\d+$/.test(port) || Number(port) > 65_535) stop(`PORT is "${port}", not a number from 0 to 65535.`)
  return listen(Number(port)).catch((error: unknown) => {
    const { code, message } = error as NodeJS.ErrnoException
    stop(code === 'EADDRINUSE' ? `Port ${port} is in use.` : `Cannot listen on port ${port}: ${message}.`)
  })
}

// Without PORT, a busy port 3000 gives way to any free one.
const port = process.env.PORT?.trim()
const url = await (port ? listenAsAsked(port) : listen(3000).catch(() => listen(0)))

console.log(`Listening on ${url}`)
console.log('Send requests from a browser, and watch the buckets drain and refill:')
console.log(`  ${url}/demo/`)
console.log('See who is sending them, and block a client or raise its limit:')
console.log(`  ${url}/limits`)
console.log('Or drain the first bucket of /demo/ with curl. Five requests pass, and the sixth gets a 429:')
console.log(`  curl -i "${url}/books?request=[1-6]"`)
