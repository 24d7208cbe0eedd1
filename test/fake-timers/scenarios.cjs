// What an app's own tests do, under whichever runner calls this. `timers` has `install`, `advance` and `remove`.
const assert = require('node:assert')
const express = require('express')
const fastify = require('fastify')
const Koa = require('koa')
const request = require('supertest')

const realNow = performance.now.bind(performance)

/** Polls in real time. */
async function pollInRealTime(isDone) {
  const deadline = realNow() + 20_000
  while (!isDone()) {
    assert.ok(realNow() < deadline, `Gave up on ${isDone}`)
    await new Promise(setImmediate)
  }
}

// Supertest gives each request a port of its own, and the cache goes by the host.
const getter = (listener) => async () => (await request(listener).get('/').set('Host', 'localhost')).status

const apps = {
  express(rateLimit, options) {
    const limit = rateLimit(options)
    const app = express().use(limit, (req, res) => res.send('ok'))
    return { limit, get: getter(app) }
  },
  koa(rateLimit, options) {
    const limit = rateLimit(options)
    const app = new Koa().use(limit).use((ctx) => (ctx.body = 'ok'))
    return { limit, get: getter(app.callback()) }
  },
  async fastify(rateLimit, options) {
    const app = await fastify().register(rateLimit, options)
    app.get('/', async () => 'ok')
    await app.ready()
    return { limit: app.rateLimit, get: getter(app.routing) }
  },
}

const scenarios = {
  refills: {
    onLimit: () => [],
    async run({ get }, advance) {
      await advance(59_999)
      assert.strictEqual(await get(), 429)
      await advance(1)
      assert.strictEqual(await get(), 200)
    },
  },
  queues: {
    onLimit: ({ queue }) => queue({ maxWait: '5min' }),
    async run({ get, limit }, advance) {
      const waiters = Promise.all([get(), get()])
      await pollInRealTime(() => limit.stats().waiting === 2)
      await advance(59_999)
      assert.strictEqual(limit.stats().waiting, 2)
      await advance(1)
      assert.strictEqual(limit.stats().waiting, 1)
      await advance(60_000)
      assert.strictEqual((await waiters).join(), '200,200')
    },
  },
  'ages the cache': {
    onLimit: ({ cache }) => cache({ maxAge: '10s' }),
    async run({ get }, advance) {
      await advance(9_999)
      assert.strictEqual(await get(), 200)
      await advance(2)
      assert.strictEqual(await get(), 429)
    },
  },
}

module.exports = function defineTests(test, timers) {
  async function underFakes(run) {
    timers.install()
    try {
      await run()
    } finally {
      timers.remove()
    }
  }

  for (const [name, { onLimit, run }] of Object.entries(scenarios)) {
    for (const framework of Object.keys(apps)) {
      const spillway = require(`spillway/${framework}`)
      const build = () => apps[framework](spillway, { rate: '1/min', onLimit: onLimit(spillway) })
      async function spendAndRun(app) {
        assert.strictEqual(await app.get(), 200)
        await run(app, timers.advance)
      }

      test(`${framework} ${name}, made under the fakes`, () =>
        underFakes(async () => spendAndRun(await build())))

      test(`${framework} ${name}, made before two sets of fakes`, async () => {
        const app = await build()
        await underFakes(() => spendAndRun(app))
        await underFakes(async () => {
          // The bucket is as the first set left it, and goes on filling.
          assert.strictEqual(app.limit.peek('127.0.0.1').allowed, false)
          await timers.advance(60_000)
          await spendAndRun(app)
        })
      })
    }
  }
}
