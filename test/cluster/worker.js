// A worker that runs the commands below for its primary.
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { clusterStore, serveClusterStore } from '@spillway/cluster'
import { createLimiter } from '@spillway/core'
import { queue } from '@spillway/core/adapter'
import { storeConformance } from '@spillway/core/testing'
import { rateLimit } from '@spillway/express'
import express from 'express'

const strictStore = (options) => clusterStore({ timeout: '30s', onError: 'deny', ...options })
const storeErrors = []
let store
let limiter

const commands = {
  conform: (name) =>
    storeConformance(strictStore)
      .find((check) => check.name === name)
      .run(),
  create(limit, storeOptions) {
    storeErrors.length = 0
    store = strictStore(storeOptions)
    limiter = createLimiter({ name: 'test', store, ...limit })
    limiter.on('storeError', (error) => storeErrors.push(error.message))
  },
  /** Returns how many were allowed. */
  async take(keys, rounds = 1) {
    let allowed = 0
    for (let round = 0; round < rounds; round++) {
      const decisions = await Promise.all(keys.map((key) => limiter.take(key)))
      allowed += decisions.filter((decision) => decision.allowed).length
    }
    return allowed
  },
  /** Takes each list of keys in turn, then creates `file`: a primary that is blocked can hear no message. */
  async takeAndSignal(lists, file) {
    const allowed = []
    for (const keys of lists) allowed.push(await commands.take(keys))
    const { storeDown } = limiter.stats()
    writeFileSync(file, '')
    return { allowed, storeDown }
  },
  takeCost: (key, cost) => limiter.take(key, cost),
  /** In an outage, a store at rest probes as soon as it is used again. */
  async probe(count) {
    for (let sent = 0; sent < count; sent++) {
      store.stopTimers()
      await limiter.take('probe')
      await sleep(2)
    }
  },
  async takeFromManyStores(count) {
    const limiters = Array.from({ length: count }, (_, index) =>
      createLimiter({ name: `n${index}`, rate: `${index + 1}/day`, store: strictStore() }),
    )
    const decisions = await Promise.all(limiters.map((each) => each.take('k')))
    return { remaining: decisions.map((each) => each.remaining), listeners: process.listenerCount('message') }
  },
  async listen({ limits, maxWait, ...limit }) {
    const key = (request) => request.headers['x-user']
    const middleware = rateLimit({
      name: 'test',
      store: strictStore(),
      ...(limits ? { limits: limits.map((each) => ({ key, ...each })) } : { key }),
      ...(maxWait && { onLimit: queue({ maxWait }) }),
      ...limit,
    })
    limiter = middleware
    const app = express().use(middleware, (_request, response) => response.end())
    const server = app.listen({ host: '127.0.0.1', port: 0, exclusive: true })
    await once(server, 'listening')
    return server.address().port
  },
  peek: (...args) => limiter.peek(...args),
  reset: (key) => limiter.reset(key),
  stats: () => limiter.stats(),
  storeErrors: () => storeErrors,
  send: (messages) => messages.forEach((message) => process.send(message)),
  serve: () => serveClusterStore(),
}

process.on('message', async (message) => {
  if (message?.command === undefined) return
  const answer = (outcome) => process.connected && process.send({ call: message.call, ...outcome })
  try {
    answer({ result: await commands[message.command](...message.args) })
  } catch (error) {
    answer({ error: error.stack })
  }
})
process.send({ call: 0 })
