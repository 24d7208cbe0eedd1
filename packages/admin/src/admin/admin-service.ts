import {
  runWithoutAsyncContext,
  invalidOption,
  type KnownKey,
  resetKey,
  type ResetOptions,
} from '@spillway/core/internal'
import { BoardClient } from '../fleet/board-client.js'
import { type Administrable, type LimitChoice, LimiterRegistry, trimKey } from '../fleet/limiters.js'
import { getStoredKeys } from '../rules/rule-inputs.js'
import { Enforcer } from '../rules/enforcer.js'
import { type RuleInput, type Rule, toPublicRule } from '../rules/rule.js'
import { Traffic } from '../top/traffic.js'

export type Change =
  | { readonly action: Rule['kind'] | 'lift'; readonly rule: Rule }
  | {
      readonly action: 'reset'
      readonly key: string
      readonly limit: string
      readonly route: string | undefined
    }

/** `request` is the dashboard's, as `authorize` got it. */
export type ChangeListener = (change: Change, request: unknown) => unknown

const TICK_MS = 500

/** The state and operations that an `Admin` and its dashboard share. */
export class AdminService {
  readonly limiters: LimiterRegistry
  readonly boards: BoardClient
  readonly enforcer: Enforcer
  readonly traffic: Traffic
  readonly listeners: Set<ChangeListener> = new Set()
  private readonly ticking: NodeJS.Timeout
  private closing: Promise<void> | undefined = undefined

  constructor(limiter: Administrable) {
    this.limiters = new LimiterRegistry(limiter)
    this.boards = new BoardClient(this.limiters.main)
    this.traffic = new Traffic(this.boards)
    this.enforcer = new Enforcer(
      this.limiters,
      this.boards,
      (limit) => this.traffic.getCounter(limit).getRecord,
    )
    this.limiters.attach((managedLimiter) => {
      this.enforcer.addLimiter(managedLimiter)
      return this.traffic.createObserver(managedLimiter)
    })
    this.ticking = runWithoutAsyncContext(() => setInterval(() => this.tick(), TICK_MS).unref())
  }

  async add(ruleInput: RuleInput, request?: unknown): Promise<Rule> {
    this.checkOpen()
    const rule = toPublicRule(await this.enforcer.repository.add(ruleInput))
    this.emitChange({ action: rule.kind, rule }, request)
    return rule
  }

  async lift(id: string, request?: unknown): Promise<boolean> {
    this.checkOpen()
    if (typeof id !== 'string') throw invalidOption('id', id, 'Give the id of a rule.')
    const rule = await this.enforcer.repository.remove(trimKey(id))
    if (rule !== undefined) this.emitChange({ action: 'lift', rule: toPublicRule(rule) }, request)
    return rule !== undefined
  }

  async reset(
    key: KnownKey,
    { anchor, timeZone, ...choice }: LimitChoice & Pick<ResetOptions, 'anchor' | 'timeZone'>,
    request: unknown,
  ): Promise<void> {
    const target = this.limiters.selectOne(choice)
    const { engine, limit, route } = target
    const [stored] = getStoredKeys(target, key)
    await resetKey(engine, trimKey(key), { limit: limit.name, anchor, timeZone })
    this.emitChange({ action: 'reset', key: stored!, limit: limit.name, route }, request)
  }

  close(): Promise<void> {
    if (this.closing !== undefined) return this.closing
    clearInterval(this.ticking)
    this.enforcer.stop()
    this.limiters.detach()
    return (this.closing = this.traffic.publish().catch(() => {}))
  }

  private checkOpen(): void {
    if (this.closing !== undefined)
      throw invalidOption('admin', this.limiters.main.name, 'The admin is closed. Call createAdmin() again.')
  }

  /** A closed limiter still decides requests, under the rules that it last loaded. */
  private tick(): void {
    if (this.limiters.main.engine.isClosed) return clearInterval(this.ticking)
    this.enforcer.poll()
    this.traffic.tick()
  }

  private emitChange(change: Change, request: unknown): void {
    const { reportListenerError: listenerFailed } = this.limiters.main.engine.reporter
    for (const listener of [...this.listeners]) Promise.try(listener, change, request).catch(listenerFailed)
  }
}
