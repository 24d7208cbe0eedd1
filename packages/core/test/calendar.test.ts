import { execFileSync } from 'node:child_process'
import { createLimiter, memoryStore, parseRate } from '@spillway/core'
import * as fc from 'fast-check'
import { DateTime } from 'luxon'
import { describe, expect, it } from 'vitest'

const DAY = 86_400_000

/** A limiter whose date is set by `at`. */
function quota(options, start = '2027-01-15T12:00Z', maxKeys = undefined) {
  let now = Date.parse(start)
  const store = memoryStore({ clock: () => now, maxKeys })
  const limiter = createLimiter({ rate: '3/month', store, ...options })
  const at = (time) => ((now = typeof time === 'string' ? Date.parse(time) : time), limiter)
  const renewal = (subject = 'k') => limiter.usage(subject)[0].resetsAt.toISOString()
  return { ...limiter, store, at, renewal }
}

describe('periods', () => {
  const ZONES = [
    ...[
      'UTC',
      'Europe/Berlin',
      'America/New_York',
      'Asia/Kathmandu',
      'Pacific/Kiritimati',
      'Pacific/Pago_Pago',
    ],
    // These change their clocks at midnight, or by half an hour.
    ...['America/Santiago', 'America/Havana', 'Asia/Beirut', 'Australia/Lord_Howe'],
  ]
  const anchors = fc.record({
    year: fc.integer({ min: 2020, max: 2029 }),
    month: fc.integer({ min: 1, max: 12 }),
    day: fc.oneof(fc.integer({ min: 1, max: 31 }), fc.integer({ min: 28, max: 31 })),
    hour: fc.oneof(fc.constantFrom(0, 1, 2, 3), fc.integer({ min: 0, max: 23 })),
    minute: fc.constantFrom(0, 30, 59),
  })

  /** Where a local time comes twice, the first. */
  const instantOf = (local, zone) =>
    Math.min(...local.setZone(zone, { keepLocalTime: true }).getPossibleOffsets().map(Number))

  it("are Luxon's, and neither overlap nor leave a gap", () => {
    const units = fc.constantFrom('day', 'week', 'month', 'year')
    const property = fc.property(
      anchors,
      fc.constantFrom(...ZONES),
      units,
      fc.integer({ min: -5, max: 5 }),
      (fields, timeZone, unit, first) => {
        const local = DateTime.fromObject({ ...fields, day: 1 }, { zone: 'UTC' })
        const anchor = local.set({ day: Math.min(fields.day, local.daysInMonth) })
        const startOf = (count) => instantOf(anchor.plus({ [unit]: count }), timeZone)
        const text = anchor.toISO({ includeOffset: false })
        const limiter = quota({ algorithm: 'calendar', rate: `1/${unit}`, anchor: text, timeZone })
        const periods = { day: 370, week: 54, month: 26, year: 5 }[unit]
        for (let count = first; count < first + periods; count++) {
          const [start, end] = [startOf(count), startOf(count + 1)]
          const [opening, closing] = [limiter.at(start).take('k'), limiter.at(end - 1).take('k')]
          const seen = [opening.allowed, opening.resetMs, closing.allowed, closing.retryAfterMs]
          if (String(seen) !== String([true, end - start, false, 1])) expect({ start, seen }).toBeUndefined()
        }
      },
    )
    return fc.assert(property, { seed: 17, numRuns: 120 })
  })

  it('return to the 31st after a shorter month, and to 29 February after four years', () => {
    const renewals = (limiter, count) =>
      Array.from({ length: count }, () => {
        const next = limiter.renewal()
        limiter.at(next)
        return next.slice(0, 10)
      })
    const monthly = quota({ anchor: '2027-12-31' }, '2028-01-31T00:00Z')
    expect(renewals(monthly, 3)).toEqual(['2028-02-29', '2028-03-31', '2028-04-30'])
    const yearly = quota({ rate: '1/year', anchor: '2024-02-29' }, '2026-06-01T00:00Z')
    expect(renewals(yearly, 2)).toEqual(['2027-02-28', '2028-02-29'])
  })

  it.each([
    ['1/day', 'Europe/Berlin', '2027-03-28T22:00:00.000Z'],
    ['1/week', undefined, '2027-03-29T00:00:00.000Z'],
    ['1/month', ' europe/berlin ', '2027-03-31T22:00:00.000Z'],
    ['1/year', undefined, '2028-01-01T00:00:00.000Z'],
  ])('of %s in %s begin at midnight by default', (rate, timeZone, renewal) => {
    expect(quota({ algorithm: 'calendar', rate, timeZone }, '2027-03-28T12:00Z').renewal()).toBe(renewal)
  })

  const ms = Date.parse('2026-05-20T08:00Z')
  it.each([
    new Date(ms),
    ms,
    ` ${ms} `,
    '2026-05-20T08:00:00.000Z',
    '2026-05-20 10:00:00+02',
    '2026-05-20T17:00',
    '2026-05-20t08:00z',
    '20260520T1330+0530',
    '+002026-05-20T17',
    '2026-05-20T08:00:00,000999999Z',
    '2026-05-20T10:00+02:00[Europe/Berlin][u-ca=iso8601]',
  ])('read the anchor %j', (anchor) =>
    expect(quota({ anchor, timeZone: 'Asia/Tokyo' }).renewal()).toBe('2027-01-20T08:00:00.000Z'),
  )

  it("are each subject's own, and the default where it has none", async () => {
    const limiter = quota({
      key: ({ id }) => id,
      anchor: async ({ since }) => since,
      timeZone: ({ zone }) => zone,
    })
    const resetsAt = async (subject) => (await limiter.usage(subject))[0].resetsAt.toISOString()
    expect(await resetsAt({ id: 1, since: '2026-03-20', zone: 'Asia/Tokyo' })).toBe(
      '2027-01-19T15:00:00.000Z',
    )
    expect(await resetsAt({ id: 2, since: null })).toBe('2027-02-01T00:00:00.000Z')
  })

  it('are computed on a build of Node that has no Temporal', () => {
    const script = `
      import { createLimiter, memoryStore } from '@spillway/core'
      const store = memoryStore({ clock: () => Date.UTC(2027, 2, 20) })
      const limiter = createLimiter({ rate: '3/month', anchor: '2026-01-31T09:00Z', timeZone: 'Europe/Berlin', store })
      console.log(typeof Temporal, limiter.take('k').remaining, limiter.usage('k')[0].resetsAt.toISOString())`
    const args = [
      '--import=data:text/javascript,delete globalThis.Temporal',
      '--input-type=module',
      '-e',
      script,
    ]
    const output = execFileSync(process.execPath, args, { cwd: import.meta.dirname, encoding: 'utf8' })
    expect(output).toBe('undefined 2 2027-03-31T08:00:00.000Z\n')
  })

  it('give no fresh allowance for a change of zone', () => {
    const limiter = quota({ key: 'global', timeZone: (zone) => zone })
    const zones = ['UTC', 'Asia/Tokyo', 'America/Lima', 'Europe/Oslo']
    expect(zones.map((zone) => limiter.take(zone).allowed)).toEqual([true, true, true, false])
  })
})

describe('set-up', () => {
  it.each(['3/month', '3 per Month', '3/1 month', '3/mo', { tokens: 3, per: 'month' }])(
    'reads %j',
    (rate) => {
      expect(parseRate(rate)).toMatchObject({ tokens: 3, calendar: 'month' })
    },
  )

  it.each([
    [{ store: undefined }, 'outlives the process'],
    [{ store: undefined, clock: Date.now }, 'outlives the process'],
    [{ timeZone: 'Mars/Olympus' }, 'IANA name'],
    [{ timeZone: '' }, 'IANA name'],
    [{ timeZone: 'BST' }, 'IANA name'],
    [{ anchor: '2027-01-31T24:00' }, 'ISO text'],
    [{ anchor: '2027-01-31Z' }, 'ISO text'],
    [{ anchor: '2027-01-31[u-ca=hebrew]' }, 'ISO text'],
    [{ anchor: '01/02/2027' }, 'ISO text'],
    [{ anchor: '2027-02-30' }, 'ISO text'],
    [{ anchor: new Date(NaN) }, 'ISO text'],
    [{ anchor: -5 }, 'ISO text'],
    [{ anchor: 1_800_000_000 }, 'looks like seconds'],
    [{ rate: '3/M' }, 'minutes or months'],
    [{ rate: '3/3 months' }, 'one month or one year'],
    [{ rate: '3/h', algorithm: 'calendar' }, 'one day, week, month or year'],
    [{ algorithm: 'fixed-window' }, "needs algorithm: 'calendar'"],
    [{ rate: '3/day', timeZone: 'UTC' }, "require algorithm: 'calendar'"],
    [{ capacity: 5 }, 'the rate sets the size'],
    [{ onError: 'panic' }, 'onError'],
  ])('refuses %o', (options, message) => expect(() => quota(options)).toThrow(message))

  it('has a function that returns a month name the algorithm', () => {
    expect(() => quota({ rate: () => '3/month' }).take('k')).toThrow("needs algorithm: 'calendar'")
    expect(quota({ rate: () => '3/month', algorithm: 'calendar' }).take('k').remaining).toBe(2)
  })
})

describe('a quota', () => {
  it('is peeked at and reset with its anchor, and its ban outlasts the period', () => {
    const limiter = quota({ anchor: () => '2026-01-16', ban: { after: 1, within: '1min', for: '3 days' } })
    limiter.take('k', 3)
    expect(() => limiter.peekKey('k')).toThrow('anchor')
    expect(limiter.peekKey('k', { anchor: '2026-01-16' }).remaining).toBe(0)
    limiter.take('k')
    expect(limiter.at('2027-01-17T00:00Z').take('k').limits[0].banned).toBe(true)
    limiter.resetKey('k', { anchor: '2026-01-16' })
    expect(limiter.take('k', 3).allowed).toBe(true)
    limiter.reset('k')
    expect(limiter.take('k').remaining).toBe(2)
  })

  it('admits a waiter at the renewal', async () => {
    const limiter = quota({}, '2027-01-31T23:59:59.990Z')
    limiter.take('k', 3)
    const waiter = limiter.wait('k')
    limiter.at('2027-02-01T00:00Z')
    expect(await waiter).toMatchObject({ allowed: true, remaining: 2 })
  })

  it('expires after its period, even in debt', () => {
    const limiter = quota({})
    limiter.take('k').charge(1e6)
    limiter.at(Date.parse('2027-01-15T12:00Z') + 35 * DAY)
    limiter.store.sweep()
    expect(limiter.stats().keys).toBe(0)
  })

  it('is not evicted by a flood, and new ones are refused with a report when they fill the store', () => {
    const limiter = quota({}, undefined, 10)
    const errors = []
    limiter.on('storeError', ({ message }) => errors.push(message))
    limiter.take('paying')
    const other = createLimiter({ store: limiter.store })
    for (let key = 0; key < 500; key++)
      expect([other.take(key).allowed, limiter.take(key).allowed]).toEqual([true, key < 9])
    expect(limiter.take('paying').remaining).toBe(1)
    expect(errors).toEqual([expect.stringContaining('Raise maxKeys')])
  })
})
