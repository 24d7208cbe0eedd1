import type { BucketConfig } from '../algorithms/bucket-config.js'
import { scaleUnits, TOLERANCE } from '../algorithms/scale.js'
import type { CostSpec } from '../algorithms/bucket-request.js'
import { MAX_TOKENS } from '../options/rate.js'
import type { Algorithm } from './algorithm.js'

export type Amounts = Pick<CostSpec, 'cost' | 'requiredUnits' | 'reserved' | 'scale'>

/** What a cost of `units` asks of a bucket under a scale, with `share` of it in reserve. */
export function getAdaptedAmounts(
  rule: BucketConfig,
  units: number,
  scale: number,
  share: number,
  algorithm: Algorithm,
): Amounts {
  if (scale === 0) return { cost: 0, requiredUnits: Infinity, reserved: 0, scale }
  const reservedAt = (factor: number): number =>
    Math.floor(share * rule.tokens * factor * TOLERANCE) * rule.unit
  const cost = scaleUnits(units, scale)
  const reserved = scaleUnits(reservedAt(scale), scale)
  // What fits at scale 1 can fit at any: at worst it needs a full bucket, and leaves debt.
  const fitsUnscaled = units + reservedAt(1) <= rule.capacity
  let requiredUnits = fitsUnscaled ? Math.min(cost + reserved, rule.capacity) : cost + reserved
  if (algorithm.admitsOnlyWhenFull) requiredUnits = units > MAX_TOKENS * rule.unit ? Infinity : rule.capacity
  return { cost, requiredUnits, reserved, scale }
}
