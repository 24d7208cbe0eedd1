import { randomUUID } from 'node:crypto'
import { type BoardReply, conflictingOption, type MaybePromise, VERSION_FIELD } from '@spillway/core/internal'
import type { BoardClient } from '../fleet/board-client.js'
import { type BoardVersion, createNextVersion, listChangedIds, parseVersion } from './board-version.js'
import {
  createLiftedText,
  type RuleInput,
  FORMAT,
  type KnownRule,
  MAX_RULES,
  type StoredRule,
} from './rule.js'
import { RuleReplica } from './rule-replica.js'

type Changes = Map<string, string | null>

export interface RuleListener {
  changed(): void
  unreadable(id: string): void
  /** Called after this process has rewritten `count` rules or lifts that the store had lost. */
  restored(count: number): void
}

interface Job {
  /** Set for a job that adds a rule. */
  readonly newRule?: { readonly id: string; readonly isGrant: boolean } | undefined
  /** Runs after each read of the board, until a write succeeds. It adds to `changes`, and returns the job's result. */
  prepare(changes: Changes): unknown
  resolve(result: unknown): void
  reject(error: unknown): void
}

/** A write that was sent and not answered. */
interface UnconfirmedWrite {
  readonly changes: Changes
  readonly version: BoardVersion
  readonly finish: () => void
  readonly failedAt: number
}

const BOARD = 'rules'
/** Enough jobs to lift and recreate every rule. */
const MAX_JOBS = 2 * MAX_RULES
/** Above this, lifted rules are deleted early. */
const MAX_ENTRIES = 2 * MAX_RULES
/** How long to keep checking whether a failed write was stored. */
const CONFIRMATION_MS = 3000
const RETRY_DELAY_MS = 100
/** Each conflict means that another process's write succeeded. */
const MAX_ATTEMPTS = 100

/** Reads and writes one board of rules. A write is conditional on the version that it was prepared from. */
export class RuleRepository {
  /** The error of the latest store call, if it failed. */
  failure: Error | undefined = undefined
  private readonly replica: RuleReplica
  private isSelective = false
  /** The number of active rules, valid while a write is prepared. */
  private ruleCount = 0
  private readonly jobs: Job[] = []
  private isProcessingJobs = false

  constructor(
    readonly boards: BoardClient,
    owner: string,
    private readonly listener: RuleListener,
  ) {
    this.replica = new RuleReplica(owner, (id) => listener.unreadable(id))
  }

  /** Returns the active rules, unsorted. */
  listInForce(): KnownRule[] {
    const now = this.boards.now()
    const rules: KnownRule[] = []
    for (const { rule } of this.replica.entries.values()) if (isInForce(rule, now)) rules.push(rule)
    return rules
  }

  /** Completes synchronously on a local store. */
  load(): MaybePromise<void> {
    if (this.boards.isShared) return this.refresh()
    this.replaceAll(this.boards.call(BOARD, { knownVersion: '' }) as BoardReply)
  }

  refresh(): Promise<void> {
    return this.enqueue(() => undefined)
  }

  add({ forMs, ...ruleInput }: Omit<RuleInput, 'owner'>): Promise<StoredRule> {
    const id = randomUUID()
    const prepare = (changes: Changes): StoredRule => {
      if (this.ruleCount >= MAX_RULES) throw createFullError()
      this.ruleCount++
      const start = this.boards.now()
      const end = forMs === undefined ? ruleInput.end : start + Math.ceil(forMs)
      const rule: StoredRule = {
        format: FORMAT,
        id,
        order: ++this.replica.lastOrder,
        ...ruleInput,
        start,
        end,
      }
      changes.set(id, JSON.stringify(rule))
      return rule
    }
    return this.enqueue(prepare, { id, isGrant: ruleInput.kind === 'grant' })
  }

  /** Resolves with the rule, if it was in force. */
  remove(id: string): Promise<StoredRule | undefined> {
    return this.enqueue((changes) => {
      const rule = this.replica.entries.get(id)?.rule
      const now = this.boards.now()
      // `changes` may hold the rule itself, if it is being restored.
      const isLifting = changes.has(id) && changes.get(id) !== this.replica.entries.get(id)?.text
      if (isLifting || !isInForce(rule, now)) return undefined
      this.ruleCount--
      changes.set(id, createLiftedText(id, now))
      return rule
    })
  }

  setEnd(id: string, end: number): Promise<void> {
    return this.enqueue((changes) => {
      const entry = changes.has(id) ? undefined : this.replica.entries.get(id)
      if (entry && entry.rule?.end === undefined)
        changes.set(id, JSON.stringify({ ...(JSON.parse(entry.text) as object), end }))
    })
  }

  private enqueue<Result>(prepare: (changes: Changes) => Result, newRule?: Job['newRule']): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.jobs.length > MAX_JOBS) throw createFullError()
      this.jobs.push({ newRule, prepare, resolve, reject })
      if (!this.isProcessingJobs) void this.processJobs()
    })
  }

  /** Makes one store call at a time, so that replies are ordered. Queued changes are batched into one write. */
  private async processJobs(): Promise<void> {
    this.isProcessingJobs = true
    await Promise.resolve()
    while (this.jobs.length > 0) {
      const jobs = this.jobs.splice(0)
      try {
        await this.run(jobs)
        this.failure = undefined
      } catch (error) {
        this.failure = error as Error
        // The operator will retry a failed grant, so the first one is lifted if it was in fact stored.
        for (const { newRule } of jobs) if (newRule?.isGrant) this.replica.markLifted(newRule.id)
        for (const job of jobs) job.reject(error)
      }
    }
    this.isProcessingJobs = false
  }

  private async run(jobs: readonly Job[]): Promise<void> {
    let unconfirmed: UnconfirmedWrite | undefined
    let hasFailed = false
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      await this.readAfterFailure(unconfirmed?.failedAt)
      if (unconfirmed !== undefined && this.isStored(unconfirmed)) {
        unconfirmed.finish()
        return
      }
      const { changes, version, finish } = this.prepareWrite(jobs)
      if (changes.size === 0) {
        finish()
        return
      }
      try {
        if (await this.write(changes, version)) {
          finish()
          return
        }
      } catch (error) {
        if (hasFailed) throw error
        hasFailed = true
      }
      // After a conflict the outcome is also unknown: a call that the client resends conflicts with itself.
      unconfirmed = { changes, version, finish, failedAt: performance.now() }
    }
    throw this.boards.createError(
      `The rules were changed by other processes during ${MAX_ATTEMPTS} attempts.`,
    )
  }

  private prepareWrite(jobs: readonly Job[]): Omit<UnconfirmedWrite, 'failedAt'> {
    const { entries, lostIds, version } = this.replica
    const changes: Changes = new Map()
    for (const id of lostIds) changes.set(id, entries.get(id)!.text)
    const restoredCount = lostIds.size
    if (jobs.some(({ newRule }) => newRule)) this.ruleCount = this.listInForce().length
    const outcomes = jobs.map((job) => {
      try {
        return job.resolve.bind(job, job.prepare(changes))
      } catch (error) {
        return () => job.reject(error)
      }
    })
    const finish = (): void => {
      if (restoredCount > 0) this.listener.restored(restoredCount)
      for (const settle of outcomes) settle()
    }
    if (changes.size === 0) return { changes, version, finish }
    const now = this.boards.now()
    const isCrowded = entries.size > MAX_ENTRIES
    for (const [id, { rule }] of entries)
      if (rule !== undefined && (rule.until <= now || (isCrowded && rule.isLifted))) changes.set(id, null)
    // A journal is complete only where no write can come between this one and the version before it.
    const ruleIds = this.isSelective ? [...changes.keys()] : undefined
    return { changes, version: createNextVersion(version, ruleIds, now, isCrowded), finish }
  }

  /** Resolves with false if the board was not at the version that the changes were prepared from. */
  private async write(changes: Changes, version: BoardVersion): Promise<boolean> {
    const { replica } = this
    const reply = await this.boards.call(BOARD, {
      knownVersion: replica.version.text,
      changes: [...changes, [VERSION_FIELD, version.text]],
      isConditional: true,
      ...(this.isSelective && { only: [VERSION_FIELD] }),
    })
    if (reply.fields !== undefined && reply.isSelective) return false
    if (reply.fields !== undefined) replica.replace(reply.fields, reply.now)
    const written = [...changes].filter((change): change is [string, string] => change[1] !== null)
    replica.update([...changes.keys()], written, version, reply.now)
    this.listener.changed()
    return true
  }

  /** Whether the journal lists the write or, if the journal is truncated, the board contains all of its values. */
  private isStored({ changes, version }: UnconfirmedWrite): boolean {
    const { entries, lostIds, version: current } = this.replica
    if (current.writeId === version.writeId || listChangedIds(version, current)) return true
    const previousWriteId = version.journal.at(-1)?.[1]
    if (current.journal.some((entry) => entry[1] === previousWriteId)) return false
    return [...changes].every(
      ([id, text]) => text === null || (!lostIds.has(id) && entries.get(id)?.text === text),
    )
  }

  /** After a write that failed at `failedAt`, a read that fails is retried until `CONFIRMATION_MS` have passed. */
  private async readAfterFailure(failedAt: number | undefined): Promise<void> {
    for (;;) {
      try {
        await this.read()
        return
      } catch (error) {
        if (failedAt === undefined || performance.now() - failedAt > CONFIRMATION_MS) throw error
        await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS))
      }
    }
  }

  /** Reads the version, and then the rules that its journal names, or else the whole board. */
  private async read(): Promise<void> {
    const { replica, boards } = this
    const knownVersion = replica.version.text
    let ids: string[] | undefined = this.isSelective ? [] : undefined
    while (ids !== undefined) {
      const requested: readonly string[] = ids
      const { fields, now } = await boards.call(BOARD, { knownVersion, only: [VERSION_FIELD, ...ids] })
      if (fields === undefined) return void (replica.syncedAt = now)
      const version = parseVersion(new Map(fields).get(VERSION_FIELD) ?? '')
      ids = listChangedIds(replica.version, version)
      if (ids?.every((id) => requested.includes(id))) {
        replica.update(ids, fields, version, now)
        replica.syncedAt = now
        this.listener.changed()
        return
      }
    }
    this.replaceAll(await boards.call(BOARD, { knownVersion }))
  }

  private replaceAll({ fields, now, isSelective = false }: BoardReply): void {
    this.isSelective = isSelective
    if (fields !== undefined) this.replica.replace(fields, now)
    this.replica.syncedAt = now
    if (fields !== undefined) this.listener.changed()
  }
}

function isInForce(rule: KnownRule | undefined, now: number): rule is KnownRule {
  return rule !== undefined && !rule.isLifted && rule.until > now
}

function createFullError(): Error {
  return conflictingOption(
    'rules',
    MAX_RULES,
    'This is the maximum number of active rules. Lift some, or block a CIDR range instead of its addresses.',
  )
}
