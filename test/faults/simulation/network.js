// One simulated server, and each process's connection to it. All waiting is on timers, which the tests fake.
import { Bucket, ONCE_MEMORY, programOf, runProgram } from '@spillway/core/driver'

export class Server {
  /** How far its clock is ahead of the processes'. */
  skewMs = 0
  /** By key, the takes that it ran and whose replies nobody heard. */
  unheard = new Map()
  /** By `onceId`, the terms of the batches that it ran and whose replies have not been delivered. */
  undelivered = new Map()
  /**
   * The terms that a rollback may drop or repeat: those undelivered at that moment, which another process may have seen,
   * and those that a process which lost nothing, and so noticed nothing, wrote before the others had returned.
   */
  uncertainTerms = []
  /** Of the latest rollback. */
  snapshotAt = -Infinity
  isRestoring = () => false
  /** Counts the rollbacks. A reply that was under way in one is lost. */
  generation = 0
  #buckets = new Map()
  #receipts = new Map()
  #replies = new Map()
  #now = 0

  run({ program, names, onceId, receipt, notAfter }) {
    // As on a real server, no two batches read the same microsecond.
    const now = (this.#now = Math.max(this.#now + 1, (Date.now() + this.skewMs) * 1000))
    const stored = receipt && (this.#receipts.get(receipt.id) ?? { sequence: 0 })
    if (receipt && stored.sequence === receipt.sequence) return structuredClone(stored.reply)
    if (receipt && stored.sequence !== receipt.previous)
      return { now, buckets: undefined, storedSequence: stored.sequence }
    const earlier = this.#replies.get(onceId)
    if (earlier && now <= earlier.keptUntil) return structuredClone(earlier.reply)
    if (now > notAfter) return { now, buckets: undefined }
    const buckets = names.map((name) => Object.assign(new Bucket(), this.#buckets.get(name)))
    for (const [position, bucket] of runProgram(program, buckets, now)) {
      if (bucket.rule === undefined) this.#buckets.delete(names[position])
      else this.#buckets.set(names[position], bucket)
    }
    const reply = { now, buckets }
    if (receipt) this.#receipts.set(receipt.id, { sequence: receipt.sequence, reply: structuredClone(reply) })
    else if (onceId)
      this.#replies.set(onceId, { reply: structuredClone(reply), keptUntil: notAfter + ONCE_MEMORY })
    return reply
  }

  /** Returns a function that puts the server back in its present state. */
  createSnapshot() {
    const [buckets, receipts] = [new Map(this.#buckets), new Map(this.#receipts)]
    const snapshotAt = Date.now()
    return () => {
      this.snapshotAt = snapshotAt
      this.#buckets = new Map(buckets)
      this.#receipts = new Map(receipts)
      this.#replies.clear()
      this.uncertainTerms.push(...[...this.undelivered.values()].flat())
      this.undelivered.clear()
      this.generation++
    }
  }
}

/** A driver. As on a socket, requests and replies each keep their order. */
export class Connection {
  name = 'the simulated server'
  supportsReceipts = true
  isVolatile = true
  /** When it last delivered a reply. */
  heardAt = -Infinity
  #stalledUntil = 0
  #losingUntil = 0
  #refusingUntil = 0
  #resendingUntil = 0
  /** By the server's generation. */
  #lastWriteTimes = []
  #requests = []
  #replies = []

  constructor(server, roundTripMs = 0) {
    this.server = server
    this.roundTripMs = roundTripMs
  }

  /** When its latest fault ends. */
  get faultyUntil() {
    return Math.max(this.#stalledUntil, this.#losingUntil, this.#refusingUntil)
  }

  /** Holds everything, in both directions. */
  stall(ms) {
    this.#stalledUntil = Math.max(this.#stalledUntil, Date.now() + ms)
  }

  /** The server runs what it is sent, but the calls fail when the time is over, as the connection drops. */
  loseReplies(ms) {
    this.#losingUntil = Math.max(this.#losingUntil, Date.now() + ms)
  }

  /** Each request reaches the server twice, and the caller gets the second reply, as when a client reconnects. */
  resendRequests(ms) {
    this.#resendingUntil = Date.now() + ms
  }

  /** New calls fail at once. */
  refuse(ms) {
    this.#refusingUntil = Date.now() + ms
  }

  /** For a process that has died. What it has sent still arrives. */
  end() {
    this.refuse(Infinity)
    this.#losingUntil = Infinity
  }

  laneOf() {
    return 0
  }

  async run(batch, notAfter) {
    if (Date.now() < this.#refusingUntil) throw new Error('Connection refused')
    const { server } = this
    const { generation } = server
    const { onceId, receipt } = batch
    const names = batch.buckets.map(({ keyspace, key }) => `${keyspace}:${key}`)
    const request = { program: programOf(batch), names, onceId, receipt, notAfter }
    const takes = batch.steps
      .filter(({ operation }) => operation.kind === 'take')
      .map(({ operation, times }) => [operation.bucketRequests[0].key, times])

    await this.#travel(this.#requests)
    if (generation !== server.generation) throw new Error('Connection reset')
    if (Date.now() < this.#resendingUntil) server.run(request)
    const reply = server.run(request)
    const bucketRequests = batch.steps.flatMap(({ operation, times }) =>
      Array(times).fill(operation.bucketRequests).flat(),
    )
    if (receipt && reply.buckets) server.undelivered.set(onceId, bucketRequests)
    const ranAt = Date.now()
    const hasLostNothing = (this.#lastWriteTimes[generation - 1] ?? -Infinity) <= server.snapshotAt
    if (reply.buckets && hasLostNothing && server.isRestoring()) server.uncertainTerms.push(...bucketRequests)
    await this.#travel(this.#replies)
    if (generation !== server.generation) throw new Error('Connection reset')
    if (Date.now() >= this.#losingUntil) {
      this.heardAt = Date.now()
      server.undelivered.delete(onceId)
      if (receipt && reply.buckets) this.#lastWriteTimes[generation] = ranAt
      return reply
    }

    const { unheard } = server
    if (reply.buckets) for (const [key, times] of takes) unheard.set(key, (unheard.get(key) ?? 0) + times)
    if (this.#losingUntil < Infinity) await sleep(this.#losingUntil - Date.now())
    throw new Error('Connection reset')
  }

  #travel(line) {
    if (this.roundTripMs === 0 && line.length === 0 && Date.now() >= this.#stalledUntil) return
    const deliver = () => {
      if (Date.now() < this.#stalledUntil) setTimeout(deliver, this.#stalledUntil - Date.now())
      else line.shift()()
    }
    setTimeout(deliver, this.roundTripMs / 2)
    return new Promise((resolve) => line.push(resolve))
  }
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
