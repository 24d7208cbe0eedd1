// CI runs a few hundred cases from one seed. `npm run soak -- fuzz` sets both through the environment.
import { SpillwayError } from '@spillway/core'
import * as fc from 'fast-check'
import { test } from 'vitest'

const { FUZZ_CASES, FUZZ_SEED } = process.env
const SETTINGS = { numRuns: Number(FUZZ_CASES ?? 400), seed: Number(FUZZ_SEED ?? 1) }

/** A test that `check` throws for no value. */
export function fuzz<Value>(
  name: string,
  values: fc.Arbitrary<Value>,
  check: (value: Value) => unknown,
): void {
  const property = fc.property(values, async (value) => void (await check(value)))
  test(name, { timeout: FUZZ_CASES ? 0 : 30_000 }, () => fc.assert(property, SETTINGS))
}

/** The value, or the code of a SpillwayError. Any other error fails the test. */
export function valueOrCode<Value>(parse: () => Value): Value | string {
  try {
    return parse()
  } catch (error) {
    if (error instanceof SpillwayError) return error.code
    throw error
  }
}

export const oneOf = fc.constantFrom
export const whole = (min: number, max: number) => fc.integer({ min, max })

export const joined = (...parts: (string | fc.Arbitrary<unknown>)[]): fc.Arbitrary<string> =>
  fc
    .tuple(...parts.map((part) => (typeof part === 'string' ? fc.constant(part) : part)))
    .map((all) => all.join(''))

const TROUBLE = [
  ...' \t\0,;:./\\-+_=%"\'[]{}()09eE\u00a0\u2028\ufeff\u212a\u0663\ud800😀'.split(''),
  ...['1e999', '9'.repeat(308), '0x10', 'NaN', 'Infinity', '__proto__', '::', '  '],
]

/** Valid text after up to three edits, each of which cuts, repeats, inserts or replaces a piece. */
export function mutated(valid: fc.Arbitrary<string>, ...pieces: string[]): fc.Arbitrary<string> {
  const piece = fc.oneof(oneOf('', ...pieces), oneOf(...TROUBLE), fc.string({ maxLength: 2 }))
  const edit = fc.tuple(fc.noBias(fc.nat(9999)), fc.nat(4), oneOf(0, 0, 1, 2), piece)
  return fc.tuple(valid, fc.array(edit, { maxLength: 3 })).map(([start, edits]) =>
    edits.reduce((text, [place, length, copies, inserted]) => {
      const at = place % (text.length + 1)
      return (
        text.slice(0, at) + text.slice(at, at + length).repeat(copies) + inserted + text.slice(at + length)
      )
    }, start),
  )
}

export const anything = fc.anything({
  maxDepth: 1,
  withBigInt: true,
  withNullPrototype: true,
  withDate: true,
})
