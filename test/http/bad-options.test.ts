import { memoryStore, SpillwayError } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { policies } from '../support/fields.js'
import { frameworks } from '../support/frameworks.js'

const rate = '5/s'
const invalid = (option, values, others = {}) =>
  values.map((value) => [option, { ...others, [option]: value }])

const badOptions = [
  ...invalid('rate', [100, '60000', '', '6O/min', NaN, '-1/s', '1,000/min', '5/M', '5/0s', null]),
  ...invalid('capacity', ['', '6O', NaN, -1, Infinity, 1e13], { rate }),
  ...invalid('capacity', [5]),
  ...invalid('initial', [-1, 6], { rate }),
  ...invalid('cost', ['', '6O', NaN, -1]),
  ...invalid('key', ['address', 5, [], { header: '' }]),
  ...invalid('name', ['', 'naïve', 'a\r\nb']),
  ...invalid('status', [200, 'busy']),
  ...invalid('shadow', ['maybe']),
  ...invalid('headers', ['draft-99', ['draft-12', 'draft-7'], ['legacy', 'legacy-delta']]),
  ...invalid('skip', [true, ['localhost'], ['10.0.0.0/33']]),
  ...invalid('trustProxy', [true, -1, 1.5, '', ['proxy'], { header: 'cf-connecting-ip' }]),
  ...invalid('ipv6Subnet', [-1, 129, 56.5]),
  ...invalid('store', [{}]),
  ...invalid('clock', [5]),
  ...invalid('limits', [[]]),
  [
    'name',
    {
      limits: [
        { name: 'a', rate },
        { name: 'a', rate },
      ],
    },
  ],
  ['rate', { rate, limits: [{ name: 'a', rate }] }],
  ['clock', { store: memoryStore(), clock: () => 0 }],
]

const badResults = [
  ...invalid('rate', ['60000', '', '6O', NaN, -1, undefined]),
  ...invalid('capacity', ['', '6O', NaN, -1, undefined]),
  ...invalid('cost', ['', '6O', NaN, -1, undefined]),
  ...invalid('key', [{ id: 1 }, NaN]),
].map(([option, options]) => [option, options[option]])

describe.each(frameworks)('$name', ({ serve }) => {
  const setUpError = (options) =>
    serve(options).then(
      () => undefined,
      (error) => error,
    )

  describe('at set-up', () => {
    it.each(badOptions)('names a bad %s in %o', async (option, options) => {
      const error = await setUpError(options)
      expect(error).toBeInstanceOf(SpillwayError)
      expect(error.code).toMatch(/^SPILLWAY_/)
      expect(error.option).toContain(option)
      expect(error.message).toContain(option)
    })

    it.each([
      ['capcity', 'capacity'],
      ['windowMs', 'rate'],
      ['max', 'rate'],
      ['timeWindow', 'rate'],
      ['keyGenerator', 'key:'],
    ])('answers %s with "%s"', async (option, fix) => {
      expect(await setUpError({ [option]: 5 })).toMatchObject({
        code: 'SPILLWAY_UNKNOWN_OPTION',
        option,
        message: expect.stringContaining(fix),
      })
    })

    it("checks a route's options too", async () => {
      await expect(serve(null, { routes: { 'GET /': { limit: { rate: 'fast' } } } })).rejects.toMatchObject({
        code: 'SPILLWAY_INVALID_RATE',
        value: 'fast',
      })
    })
  })

  it.each([
    ['options', (text) => text],
    ["functions' results", (text) => () => text],
  ])('reads %s as an environment variable holds them', async (_where, given) => {
    const app = await serve({ rate: given(' 10 Per Minute '), capacity: given('50'), cost: given(' 20') })
    expect(policies(await app.send())).toEqual([{ name: 'default', q: 50, w: 300 }])
    expect(await app.statuses(2)).toEqual([200, 429])
  })

  describe('a function that fails', () => {
    const good = { rate: '1/day', capacity: 1, cost: 1, key: 'a', skip: false }

    /** Fails on the first request only. Returns the error, having checked that nothing ran or was charged. */
    async function failOnce(option, fail) {
      let calls = 0
      const app = await serve({ rate: good.rate, [option]: () => (calls++ === 0 ? fail() : good[option]) })
      await app.send().expect(500)
      expect(app.handled).toEqual([])
      expect(await app.statuses(2)).toEqual([200, 429])
      expect(app.errors).toHaveLength(1)
      return app.errors[0]
    }

    it.each(Object.keys(good))(
      'has what %s throws or rejects with sent to the error handler',
      async (option) => {
        const error = new Error('Lookup failed')
        const raise = () => {
          throw error
        }
        expect(await failOnce(option, raise)).toBe(error)
        expect(await failOnce(option, async () => raise())).toBe(error)
      },
    )

    it.each(badResults)('is named when %s returns %o', async (option, value) => {
      const error = await failOnce(option, () => value)
      expect(error).toBeInstanceOf(SpillwayError)
      expect(error.option).toContain(option)
    })

    // Express reads next(undefined) as success and next('route') as a jump.
    it.each([undefined, null, 'route'])('does not open the route by failing with %o', async (reason) => {
      const raise = () => {
        throw reason
      }
      expect(await failOnce('key', raise)).toBeTruthy()
      expect(await failOnce('key', async () => raise())).toBeTruthy()
    })

    it('leaves no rejection unhandled when several fail together', async () => {
      const reject = () => Promise.reject(new Error('Lookup failed'))
      const app = await serve({ key: reject, rate: reject, cost: () => JSON.parse('{') })
      expect(await app.statuses(2)).toEqual([500, 500])
      expect(app.errors).toHaveLength(2)
    })
  })
})
