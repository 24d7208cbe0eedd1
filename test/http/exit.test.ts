import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, it } from 'vitest'

const servers = {
  express: 'createServer(framework().use(rateLimit()))',
  koa: 'createServer(new framework().use(rateLimit()).callback())',
  fastify: '(await framework().register(rateLimit).ready()).server',
}

it.each([
  ['express4', 'express'],
  ['express', 'express'],
  ['koa2', 'koa'],
  ['koa', 'koa'],
  ['fastify', 'fastify'],
])('lets a process on %s exit without closing the limiter', async (framework, adapter) => {
  const program = `
    import { createServer } from 'node:http'
    import framework from '${framework}'
    import { rateLimit } from '@spillway/${adapter}'

    const server = ${servers[adapter]}
    server.listen(0, '127.0.0.1', async () => {
      const response = await fetch('http://127.0.0.1:' + server.address().port)
      console.log(response.headers.get('ratelimit'))
      server.close()
      server.closeAllConnections()
    })`
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', program], {
    cwd: import.meta.dirname,
    timeout: 25_000,
  })
  expect(stdout).toContain('a=99')
})
