import { RateLimit } from '@spillway/express'
import express from 'express'
import { createServer } from 'node:http'
import { describe, expect, it } from 'vitest'
import { listen } from '../support/serve.js'

const limited = (target) => RateLimit({ rate: '1/day' })(target)
const guarded = (...handlers) => handlers

class Routes {
  list = (req, res) => res.end()
  mount(app) {
    app.get('/', this.list)
  }
}

describe('an arrow function under a class decorator', () => {
  it.each([
    class Directly {
      list = (req, res) => res.end()
      constructor(app) {
        app.get('/', express.json({ limit: Number('5') }), this.list)
      }
    },
    class Wrapped {
      list = (req, res) => res.end()
      constructor(app) {
        app.route('/').post(guarded(this.list.bind(this)))
      }
    },
    class InAField {
      list = (req, res) => res.end()
      router = express.Router().use(this.list)
    },
    class InOptions {
      list = (request, reply) => reply.send()
      constructor() {
        ;({ route: Object }).route({ url: '/', handler: this.list })
      }
    },
    class ThroughAMethod extends Routes {
      constructor(app) {
        super()
        this.mount(app)
      }
    },
  ])('is an error where the constructor mounts it: %o', (target) => {
    const Controller = limited(target)
    for (const attempt of [1, 2])
      expect(() => new Controller(express(), attempt)).toThrow(/'list'.*Make it a method/)
  })

  it.each([
    class Afterwards extends Routes {},
    class Late {
      list = (req, res) => res.end()
      onEvent = () => {}
      constructor(app) {
        app.get('/', (...args) => this.list(...args))
        app.on('event', this.onEvent)
      }
    },
  ])('is limited where it is mounted in time: %o', async (target) => {
    const app = express()
    new (limited(target))(app).mount?.(app)
    expect(await (await listen(createServer(app))).statuses(2)).toEqual([200, 429])
  })
})
