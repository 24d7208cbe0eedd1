import type { CostSpec } from './bucket-request.js'

/** Makes up for a product such as 0.29 × 100, which a double holds as slightly less than 29. */
export const TOLERANCE: number = 1 + 1e-12

/**
 * Makes a limit act as if its rate and capacity were multiplied by `factor`, by dividing the cost instead. The
 * bucket so keeps its fill in proportion. What could fit still can: at worst it needs a full bucket, and leaves debt.
 */
export function rescaled(
  { cost, requiredUnits, rule, scale }: CostSpec,
  factor: number,
): Pick<CostSpec, 'cost' | 'requiredUnits' | 'scale'> {
  const scaledCost = scaleUnits(cost, factor)
  // A reserve is a share of the bucket, whatever its scale.
  const scaledNeed = requiredUnits - cost + scaledCost
  return {
    cost: scaledCost,
    requiredUnits: requiredUnits <= rule.capacity ? Math.min(scaledNeed, rule.capacity) : scaledNeed,
    scale: scale * factor,
  }
}

/** Rounds toward zero, but never to it. */
export function scaleUnits(units: number, factor: number): number {
  return Math.sign(units) * Math.max(1, Math.floor(Math.abs(units) / factor))
}
