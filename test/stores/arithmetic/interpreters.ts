// Places to run the real script on the test's clock. Lifetimes are noted instead of enforced.
import { spawn } from 'node:child_process'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { afterAll, beforeAll } from 'vitest'
import { SCRIPT } from '../../../packages/redis/src/script.js'
import { startRedis } from '../../support/redis/servers.js'
import { connect } from '../clients.js'
import { useClient, useServer } from '../fixtures.js'

const timeOf = (now) => [Math.floor(now / 1e6), now % 1e6]

const TEST_CLOCK = `
local real, seconds, micros, ARGV = redis, ARGV[2], ARGV[3], { ARGV[1] }
local redis = { call = function(command, ...)
  if command == 'TIME' then return { seconds, micros } end
  local reply = real.call(command, ...)
  if command == 'SET' then
    local key, _, _, lifetime = ...
    real.call('PERSIST', key)
    real.call('HSET', 'expiries', key, seconds * 1e3 + micros / 1e3 + lifetime)
  end
  return reply
end }
`

export function useRedisLua(script = SCRIPT) {
  const server = useServer(startRedis)
  const client = useClient(() => connect(server))
  return {
    run: (keys, program, now) =>
      client().evalBuffer(TEST_CLOCK + script, keys.length, ...keys, program, ...timeOf(now)),
    client,
    expiries: () => client().hgetall('expiries'),
    clear: () => client().flushall(),
  }
}

export function useLua54() {
  let child, lines
  beforeAll(() => {
    const server = join(import.meta.dirname, '../../support/redis/server-5.4.lua')
    child = spawn(process.env.LUA || 'lua5.4', [server, SCRIPT], { stdio: ['pipe', 'pipe', 'inherit'] })
    lines = createInterface(child.stdout)[Symbol.asyncIterator]()
  })
  afterAll(() => void child.stdin.end())

  async function ask(...words) {
    child.stdin.write(`${words.join(' ')}\n`)
    const { value, done } = await lines.next()
    if (done) throw new Error('Lua has ended.')
    return value
  }
  return {
    run: async (keys, program, now) =>
      Buffer.from(await ask('run', program.toString('hex'), ...timeOf(now), ...keys), 'hex'),
    expiries: async () => JSON.parse(await ask('expiries')),
    clear: () => ask('clear'),
  }
}
