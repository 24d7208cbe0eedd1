import { createAdmin } from '@spillway/admin'
import { expect, it, onTestFinished, vi } from 'vitest'
import { startRedis } from '../support/redis/servers.js'
import { LIBRARIES, owned } from './clients.js'
import { limiterOn, SLOW, strictStore, useServer } from './fixtures.js'

const server = useServer(startRedis)

async function createLimiterWithout(command, library) {
  await server.command('ACL', 'SETUSER', 'app', 'on', '>secret', '~*', '+@all', `-${command}`)
  const client = owned(library.opening.single(server, { username: 'app', password: 'secret' }))
  return limiterOn(strictStore(client), { rate: SLOW, capacity: 5 })
}

it.each([
  ...LIBRARIES.map((library) => ['TIME', library.name, library]),
  ...['MGET', 'EXISTS', 'SET'].map((command) => [command, LIBRARIES[0].name, LIBRARIES[0]]),
])('names a denied %s on %s, and recovers once it is allowed', async (command, _name, library) => {
  const limiter = await createLimiterWithout(command, library)
  const errors = []
  limiter.on('storeError', ({ message }) => errors.push(message))
  expect((await limiter.take('k')).allowed).toBe(false)
  expect(errors[0]).toContain(`denies ${command} in scripts`)

  await server.command('ACL', 'SETUSER', 'app', `+${command}`)
  await vi.waitUntil(() => !limiter.stats().storeDown, { timeout: 15_000 })
  expect((await limiter.take('k')).remaining).toBe(4)
})

it.each(['TIME', 'HSET'])('names a denied %s when an admin writes a rule', async (command) => {
  const admin = createAdmin(await createLimiterWithout(command, LIBRARIES[0]))
  onTestFinished(() => admin.close())
  await expect(admin.block('k')).rejects.toThrow(`denies ${command} in scripts`)
})
