import cluster, { type Worker } from 'node:cluster'
import { checkOptionNames, type BucketConfig, runProgram } from '@spillway/core/driver'
import { type BucketTable, bucketTable, UTC_ALIGNED_INTERVAL, emitWarning } from '@spillway/core/internal'
import {
  isBoardRequest,
  isRequest,
  type Outcome,
  packBuckets,
  REPLY,
  type Reply,
  type Request,
} from './messages.js'
import { createWrongProcessError } from './wrong-process-error.js'

export interface ServeClusterStoreOptions {
  /** The most buckets held. Above it, the fullest are evicted first. Default 1,000,000. */
  maxKeys?: number | string | undefined
}

/** Marks our listener, in a way that another copy of this package can see. */
const COORDINATOR = Symbol.for('spillway.cluster.coordinator')
const MAX_KNOWN_RULES = 1024

/** A worker has one receipt for each concurrent batch. Above this count, the oldest receipt is evicted. */
const MAX_RECEIPTS = 100_000

interface PrimaryState {
  readonly table: BucketTable
  /** Sequence numbers by id. */
  readonly receipts: Map<string, number>
  readonly knownRules: Map<string, BucketConfig>
  /** Whether `table` has evicted a quota or a slot. */
  hasEvicted: boolean
}

function handleEviction(state: PrimaryState): void {
  if (state.hasEvicted) return
  state.hasEvicted = true
  const message = 'serveClusterStore() evicted a quota or slot bucket that was in use. Raise maxKeys.'
  emitWarning('SPILLWAY_STORE_UNAVAILABLE', message)
}

/** Keeps the buckets of every worker's `clusterStore()`. Returns a function that stops, and forgets them. */
export function serveClusterStore(options: ServeClusterStoreOptions = {}): () => void {
  checkOptionNames(options, ['maxKeys'], 'serveClusterStore')
  const table = bucketTable(options.maxKeys, () => handleEviction(state))
  const state: PrimaryState = {
    table,
    receipts: new Map(),
    knownRules: new Map(),
    hasEvicted: false,
  }
  if (!cluster.isPrimary)
    throw createWrongProcessError(
      'serveClusterStore()',
      'Call it in the primary, and clusterStore() in the workers.',
    )
  if (cluster.listeners('message').some((listener) => COORDINATOR in listener))
    throw createWrongProcessError(
      'serveClusterStore()',
      'The store is already running in this process. One call serves every worker and every limiter.',
    )

  const onMessage = (worker: Worker, message: unknown): void => {
    if (!isRequest(message) && !isBoardRequest(message)) return
    let outcome: Outcome
    try {
      outcome = isRequest(message) ? runRequest(message, state) : table.board(message.call)
    } catch (error) {
      // An exception in the primary would end every worker.
      outcome = { error: String(error) }
    }
    // Without a callback, a reply to a worker that has just died would be an 'error' event.
    worker.send({ type: REPLY, id: message.id, ...outcome } satisfies Reply, () => {})
  }
  cluster.on('message', Object.assign(onMessage, { [COORDINATOR]: true }))
  return () => {
    cluster.off('message', onMessage)
    table.clear()
  }
}

/** The channel never delivers a message twice, or loses a reply, so nothing here stores one. */
function runRequest(request: Request, { table, receipts, knownRules, hasEvicted }: PrimaryState): Outcome {
  const { notAfter, program, receipt, keyspaces, spaces, keys } = request
  const now = table.now(program.rules.some(({ refill }) => refill === UTC_ALIGNED_INTERVAL))
  const storedSequence = receipt && (receipts.get(receipt.id) ?? 0)
  if (storedSequence !== receipt?.previous) return { now, storedSequence, hasEvicted }
  if (now > notAfter) return { now }
  if (receipt !== undefined && receipts.set(receipt.id, receipt.sequence).size > MAX_RECEIPTS)
    receipts.delete(receipts.keys().next().value!)
  const keyspaceAt = (position: number): string => keyspaces[spaces[position]!]!
  const loaded = keys.map((key, position) => table.read(keyspaceAt(position), key))
  const rules = program.rules.map((rule) => internConfig(rule, knownRules))
  runProgram({ ...program, rules }, loaded, now).forEach((bucket, position) => {
    table.write(keyspaceAt(position), keys[position]!, bucket, now)
  })
  return { now, buckets: packBuckets(loaded, now) }
}

/** Each message brings its own copy of a rule, and the buckets would keep them all alive. */
function internConfig(rule: BucketConfig, knownRules: Map<string, BucketConfig>): BucketConfig {
  const text = JSON.stringify(rule)
  if (knownRules.size === MAX_KNOWN_RULES && !knownRules.has(text)) knownRules.clear()
  return knownRules.getOrInsert(text, rule)
}
