import cluster from 'node:cluster'
import { randomBytes } from 'node:crypto'
import process from 'node:process'
import type { SharedStore } from '@spillway/core'
import {
  checkOptionNames,
  type Driver,
  ArraySet,
  SHARED_STORE_OPTIONS,
  sharedStore,
  type SharedStoreOptions,
} from '@spillway/core/driver'
import {
  type BatchReply,
  BOARD,
  type BoardRequest,
  isReply,
  type Outcome,
  type Request,
  createRequest,
  unpackBuckets,
} from './messages.js'
import { createWrongProcessError } from './wrong-process-error.js'

export type ClusterStoreOptions = SharedStoreOptions

/**
 * A primary without `serveClusterStore()` ignores requests, so a store retains only this many. Core has fewer in
 * flight, and any older request has timed out.
 */
const MAX_PENDING = 2048

interface Pending {
  readonly id: string
  readonly resolve: (answer: BatchReply) => void
  readonly reject: (error: Error) => void
}

/** Every store's unanswered requests. One listener serves them all. */
const pending = new ArraySet<Pending>()

function settleRequest(id: string, outcome: Outcome): void {
  const request = pending.find((each) => each.id === id)
  if (request === undefined) return
  pending.delete(request)
  if ('error' in outcome) request.reject(new Error(outcome.error))
  else request.resolve(outcome)
}

function onMessage(message: unknown): void {
  if (isReply(message)) settleRequest(message.id, message)
}

function rejectPending(id: string): void {
  settleRequest(id, { error: 'The primary process did not answer the request.' })
}

/** Holds one limit across the workers that use the same limiter name. The primary runs `serveClusterStore()`. */
export function clusterStore(options: ClusterStoreOptions = {}): SharedStore {
  checkOptionNames(options, SHARED_STORE_OPTIONS, 'clusterStore')
  const store = sharedStore(createClusterDriver(), options)
  checkProcess()
  if (!process.listeners('message').includes(onMessage)) process.on('message', onMessage)
  return store
}

function checkProcess(): void {
  if (!cluster.isWorker) {
    const fix = 'This process is not a worker of node:cluster. A single process needs no store option.'
    throw createWrongProcessError('clusterStore()', fix)
  }
  // PM2 sets both. Its daemon would never answer, and each worker would allow the whole limit.
  if (process.env.exec_mode === 'cluster_mode' && process.env.pm_id !== undefined) {
    const fix =
      "In PM2's cluster mode the primary cannot run serveClusterStore(). Start without -i and fork your own workers, or use Redis or PostgreSQL."
    throw createWrongProcessError('clusterStore()', fix)
  }
}

function createClusterDriver(): Driver {
  // Random, because another copy of this package may be listening on the same channel.
  const storeId = randomBytes(6).toString('base64')
  let sent = 0
  let lastProbe = ''
  const sendRequest = (createMessage: (id: string) => Request | BoardRequest): Promise<BatchReply> =>
    new Promise((resolve, reject) => {
      const id = `${storeId}${++sent}`
      rejectPending(`${storeId}${sent - MAX_PENDING}`)
      pending.add({ id, resolve, reject })
      process.send!(createMessage(id), (error: Error | null) => {
        if (error) settleRequest(id, { error: `Sending to the primary process failed: ${error.message}.` })
      })
    })
  return {
    name: 'serveClusterStore() in the primary process',
    supportsReceipts: true,
    isVolatile: true,
    laneOf: () => 0,
    async run(batch, notAfter) {
      const { buckets, ...answer } = await sendRequest((id) => {
        // A probe replaces the one before it, since unanswered ones would make core probe less often.
        if (batch.steps.length === 0 && batch.receipt === undefined) {
          rejectPending(lastProbe)
          lastProbe = id
        }
        return createRequest(id, batch, notAfter)
      })
      return { ...answer, buckets: buckets && unpackBuckets(buckets, answer.now) }
    },
    board: (call) =>
      sendRequest((id) => ({ type: BOARD, id, call })).then(({ now, isSelective, fields }) => ({
        now,
        isSelective,
        fields,
      })),
  }
}
