import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { rateLimit as expressLimit } from '@spillway/express'
import { rateLimit as fastifyLimit } from '@spillway/fastify'
import { rateLimit as honoLimit } from '@spillway/hono'
import { rateLimit as koaLimit } from '@spillway/koa'
import { RateLimit } from '@spillway/nest'
import Fastify from 'fastify'
import { describe, expect, it } from 'vitest'

const require = createRequire(import.meta.url)
const namesIn = (text, pattern) => [...new Set([...text.matchAll(pattern)].map(([, name]) => name))]
const sourceOf = (name) => readFileSync(require.resolve(name), 'utf8')

// The options are read from each peer's source, so that a new one fails here.
const peers = [
  {
    page: 'express-rate-limit',
    options: namesIn(/optionsMap = \{[^}]*/.exec(sourceOf('express-rate-limit'))[0], /(\w+): true/g),
    setUp: async (options) => expressLimit(options),
  },
  {
    page: 'fastify-rate-limit',
    options: [...namesIn(sourceOf('@fastify/rate-limit'), /settings\.(\w+)/g), 'groupId'],
    setUp: async (options) => await Fastify().register(fastifyLimit, options),
  },
  {
    page: 'koa-ratelimit',
    options: [
      ...namesIn(sourceOf('koa-ratelimit'), /opts\.(\w+)/g),
      ...['driver', 'db', 'max', 'duration', 'namespace'],
    ],
    setUp: async (options) => koaLimit(options),
  },
  {
    page: 'nestjs-throttler',
    options: namesIn(
      sourceOf('@nestjs/throttler/dist/throttler-module-options.interface.d.ts').split(
        'ThrottlerOptionsFactory',
      )[0],
      /^ +(\w+)\??:/gm,
    ),
    setUp: async (options) => RateLimit(options),
  },
  {
    page: 'hono-rate-limiter',
    options: [
      ...namesIn(/const options = \{([^}]*)/.exec(sourceOf('hono-rate-limiter'))[1], /(\w+)/g),
      'binding',
    ],
    setUp: async (options) => honoLimit(options),
  },
]

describe.each(peers)('the options of $page', ({ page, options, setUp }) => {
  it('are those in the table of its page', () => {
    const markdown = readFileSync(new URL(`../../docs/migrating/${page}.md`, import.meta.url), 'utf8')
    const [table] = /(?<=## Options\n\n)(\|.*\n)+/.exec(markdown)
    const listed = namesIn(namesIn(table, /^\|([^|]*)/gm).join(), /`(\w+)`/g)
    expect(listed.sort()).toEqual([...options].sort())
  })

  it("are each Spillway's too, or answered with a translation", async () => {
    for (const option of options) {
      const answer = await setUp({ [option]: undefined }).then(
        () => 'accepted',
        ({ message }) => message,
      )
      expect(answer).toMatch(/^accepted$|is not an option of [rR]ateLimit\. (?!The options are|Did you mean)/)
    }
  })
})

it("translates the hook in a Fastify route's config", async () => {
  const app = await Fastify().register(fastifyLimit)
  const config = { rateLimit: { hook: 'preHandler' } }
  expect(() => app.get('/', { config }, () => 'ok')).toThrow('preHandler: app.rateLimit(options)')
})
