// A batch as plain data, for a driver to send elsewhere or to run itself.
import type { Bucket } from '../../algorithms/bucket.js'
import { MAX_UNITS, type BucketConfig } from '../../algorithms/bucket-config.js'
import {
  createBareCostSpec,
  type OperationKind,
  type BucketRequest,
} from '../../algorithms/bucket-request.js'
import { hasSameCostSpecs } from './batch.js'
import type { Batch, Step } from './driver.js'
import { LoadedBuckets } from './loaded.js'
import { getOperationKind } from './operation.js'

/** `rule` counts from 1, as Lua does. */
type EncodedCostSpec = [
  rule: number,
  cost: number,
  requiredUnits: number,
  shadow: boolean,
  chargedIn: number | false,
]

type Shape = [kind: OperationKind, times: number, charges: EncodedCostSpec[]]

/**
 * A JSON-serialisable batch. Most steps differ only in their buckets, so their other fields are stored once, in
 * `shapes`.
 */
export interface Program {
  readonly rules: BucketConfig[]
  readonly shapes: Shape[]
  /** For each step, the number of its shape and then of each charge's bucket, all counted from 1. */
  readonly steps: number[]
}

/** Only the latest few shapes are searched, so that a batch of all different costs stays linear. */
const SHAPES_SEARCHED = 8

export function programOf(batch: Batch): Program {
  const rules: BucketConfig[] = []
  const models: Step[] = []
  const steps: number[] = []
  for (const step of batch.steps) {
    steps.push(getShapeIndex(models, step))
    for (const position of step.positions) steps.push(position + 1)
  }
  const encodeCostSpec = ({
    costSpec: { rule, cost, requiredUnits, queuedUnits, shadow, chargedIn },
  }: BucketRequest): EncodedCostSpec => [
    rules.indexOf(rule) + 1 || rules.push(rule),
    toFinite(cost),
    queuedUnits === undefined ? toFinite(requiredUnits) : MAX_UNITS,
    shadow,
    chargedIn ?? false,
  ]
  const shapes = models.map(({ operation, times }): Shape => [
    getOperationKind(operation),
    times,
    operation.bucketRequests.map(encodeCostSpec),
  ])
  return { rules, shapes, steps }
}

function getShapeIndex(models: Step[], step: Step): number {
  for (let index = models.length - 1; index >= 0 && index >= models.length - SHAPES_SEARCHED; index--) {
    const { operation, times } = models[index]!
    if (times === step.times && hasSameCostSpecs(operation, step.operation)) return index + 1
  }
  return models.push(step)
}

function toFinite(units: number): number {
  return Math.max(-MAX_UNITS, Math.min(units, MAX_UNITS))
}

/**
 * Runs a program on the buckets that a driver has loaded, and leaves those as they are. Returns the buckets to save,
 * by position. One without a rule is to be deleted.
 */
export function runProgram(
  { rules, shapes, steps }: Program,
  loaded: readonly (Bucket | null)[],
  now: number,
): Map<number, Bucket> {
  const buckets = new LoadedBuckets(loaded, now)
  const requestsByShape = shapes.map(([, , charges]) =>
    charges.map((charge) => toBucketRequest(charge, rules)),
  )
  for (let at = 0; at < steps.length;) {
    const shape = steps[at++]! - 1
    const [kind, times] = shapes[shape]!
    const bucketRequests = requestsByShape[shape]!
    const positions = bucketRequests.map(() => steps[at++]! - 1)
    for (let time = 0; time < times; time++) buckets.decide(kind, bucketRequests, positions)
  }
  const changed = new Map<number, Bucket>()
  buckets.all.forEach((bucket, position) => bucket !== loaded[position] && changed.set(position, bucket!))
  return changed
}

function toBucketRequest(
  [rule, cost, requiredUnits, shadow, period]: EncodedCostSpec,
  rules: readonly BucketConfig[],
): BucketRequest {
  const chargedIn = period === false ? undefined : period
  const costSpec = createBareCostSpec(rules[rule - 1]!, cost, requiredUnits, { shadow, chargedIn })
  return { keyspace: '', key: '', costSpec, shard: undefined }
}
