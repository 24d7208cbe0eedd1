import { createBucketConfig, type BucketConfig, FIXED_WINDOW } from '../../algorithms/bucket-config.js'
import { createBareCostSpec, type OutagePolicy, type CostSpec } from '../../algorithms/bucket-request.js'
import { DAY_MS, type Duration, parseDuration, TEN_YEARS_MS } from '../../options/duration.js'
import { conflictingOption, invalidOption } from '../../options/errors.js'
import { checkOptionNames, orDefault, readInteger } from '../../options/option-checks.js'
import type { BanCostSpecs } from '../../limiter/limit-features.js'
import type { BanOptions } from '../../limiter/options.js'

const MAX_LENGTHS = 10

export function readBan(
  options: BanOptions,
  option: string,
  onError: OutagePolicy | undefined,
): BanCostSpecs {
  checkOptionNames(options, ['after', 'within', 'for', 'forgetAfter'], option)
  const readMs = (value: unknown, name: string): number => {
    const ms = parseDuration(value as Duration, `${option}.${name}`)
    if (ms < 1) throw invalidOption(`${option}.${name}`, value, 'Give at least a millisecond.')
    return ms
  }
  const createCostSpec = (rule: BucketConfig, tokens: number): CostSpec =>
    createBareCostSpec(rule, tokens * rule.unit, rule.unit, { unscalable: true, onError })

  const strikes = createWindowConfig(
    readInteger(options.after, `${option}.after`, 1, 1e9),
    readMs(options.within, 'within'),
  )
  const lengthsMs = [options.for].flat().map((length) => readMs(length, 'for'))
  if (
    lengthsMs.length === 0 ||
    lengthsMs.length > MAX_LENGTHS ||
    lengthsMs.some((ms, index) => ms < (lengthsMs[index - 1] ?? 0))
  )
    throw invalidOption(
      `${option}.for`,
      options.for,
      `Give 1 to ${MAX_LENGTHS} durations, the shortest first.`,
    )
  const grows = lengthsMs.length > 1
  if (!grows && options.forgetAfter !== undefined)
    throw conflictingOption(
      `${option}.forgetAfter`,
      options.forgetAfter,
      "`ban.forgetAfter` requires `ban.for` to be an array of at least 2 durations, such as ['1min', '1h'].",
    )
  const forgetMs = readMs(orDefault(options.forgetAfter, 7 * DAY_MS), 'forgetAfter')

  const lengths = lengthsMs.map((ms) => {
    const recordConfig = createWindowConfig(1, Math.min(ms + forgetMs, TEN_YEARS_MS))
    const record = {
      read: { ...createCostSpec(recordConfig, 0), requiredUnits: 0 },
      clear: createCostSpec(recordConfig, -1),
      write: createCostSpec(recordConfig, 1),
    }
    return { impose: createCostSpec(createWindowConfig(1, ms), 1), record: grows ? record : undefined }
  })
  return {
    strike: createCostSpec(strikes, 1),
    clearStrikes: createCostSpec(strikes, -strikes.tokens),
    // Uses the longest duration, since a bucket refills at the faster of its stored and its requested configuration.
    check: createCostSpec(lengths.at(-1)!.impose.rule, 0),
    lengths,
  }
}

function createWindowConfig(tokens: number, per: number): BucketConfig {
  return createBucketConfig({ tokens, per }, tokens, tokens, FIXED_WINDOW)
}
