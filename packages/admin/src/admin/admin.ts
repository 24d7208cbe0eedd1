import {
  checkFunction,
  checkOptionNames,
  invalidOption,
  type KnownKey,
  readChoice,
  readInteger,
} from '@spillway/core/internal'
import type { Administrable, LimitChoice } from '../fleet/limiters.js'
import {
  createBlockInput,
  type BlockOptions,
  createGrantInput,
  type GrantOptions,
  createOverrideAllInput,
  type OverrideAllOptions,
  createOverrideInput,
  type OverrideOptions,
} from '../rules/rule-inputs.js'
import { type Rule, toPublicRule } from '../rules/rule.js'
import { countRefusals, countRequests } from '../top/counters.js'
import { rankKeys } from '../top/report.js'
import { type Change, type ChangeListener, AdminService } from './admin-service.js'

export type { Change }

export interface TopOptions extends LimitChoice {
  /** Default `'requests'`. */
  by?: 'requests' | 'refused' | undefined
  /** From 1 to 50. Default 10. */
  count?: number | string | undefined
}

export interface TopEntry {
  /** The key as stored: secrets and long keys are hashed. */
  readonly key: string
  readonly allowed: number
  readonly refused: number
}

/** A change resolves once it is stored and applied in this process, and reaches other processes within a second. */
export interface Admin {
  /** Refuses a key, an address or a CIDR range, as a ban does. */
  block(key: KnownKey, options?: BlockOptions): Promise<Rule>
  /** Changes a limit for one key. It takes precedence over `overrideAll`. */
  override(key: KnownKey, options: OverrideOptions): Promise<Rule>
  overrideAll(options: OverrideAllOptions): Promise<Rule>
  /** Adds to a key's present period of a calendar limit. */
  grant(key: KnownKey, options: GrantOptions): Promise<Rule>
  /** Every rule in force, the oldest first. */
  overrides(): Promise<Rule[]>
  /** Resolves with false if no such rule was in force. */
  lift(id: string): Promise<boolean>
  /** The busiest keys of the whole fleet, in the last five to six minutes. */
  top(options?: TopOptions): Promise<TopEntry[]>
  /**
   * Subscribes to changes made through this process. A dashboard change includes its request. Returns an unsubscribe
   * function.
   */
  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- The app names its framework's request.
  on<Request = unknown>(
    event: 'change',
    listener: (change: Change, request: Request | undefined) => unknown,
  ): () => void
  /** Stops applying rules in this process. They stay stored. */
  close(): Promise<void>
}

const ADMIN_SERVICE = Symbol.for('spillway.office')

/** Call it in every process, before the first request. */
export function createAdmin(limiter: Administrable): Admin {
  const service = new AdminService(limiter)
  const { limiters, enforcer } = service
  const admin: Admin = {
    block: async (key, options = {}) => service.add(createBlockInput(limiters, key, options)),
    override: async (key, options) => service.add(createOverrideInput(limiters, key, options)),
    overrideAll: async (options) => service.add(createOverrideAllInput(limiters, options)),
    grant: async (key, options) => service.add(createGrantInput(limiters, key, options)),
    async overrides() {
      await enforcer.repository.refresh()
      enforcer.endIfDue()
      return enforcer.repository.listInForce().map(toPublicRule)
    },
    lift: (id) => service.lift(id),
    top: (options = {}) => getTopEntries(service, options),
    on(event, listener) {
      readChoice(event, 'event', ['change'])
      checkFunction(listener, 'listener')
      const entry: ChangeListener = (change, request) => listener(change, request as never)
      service.listeners.add(entry)
      return () => void service.listeners.delete(entry)
    },
    close: () => service.close(),
  }
  return Object.defineProperty(admin, ADMIN_SERVICE, { value: service })
}

export function getAdminService(admin: unknown): AdminService {
  const service = Reflect.get(Object(admin) as object, ADMIN_SERVICE) as AdminService | undefined
  if (service === undefined) throw invalidOption('admins', admin, 'Give what createAdmin() returns.')
  return service
}

async function getTopEntries({ limiters, traffic }: AdminService, options: TopOptions): Promise<TopEntry[]> {
  checkOptionNames(options, ['limit', 'route', 'by', 'count'], 'top')
  const { keyspace } = limiters.selectOne(options).limit.identity
  const by = readChoice(options.by ?? 'requests', 'by', ['requests', 'refused'])
  const count = readInteger(options.count ?? 10, 'count', 1, 50)
  const ranked = rankKeys(
    await traffic.getFleetReports(),
    keyspace,
    by === 'refused' ? countRefusals : countRequests,
  )
  return ranked.slice(0, count).map(({ key, allowed, refused }) => ({ key, allowed, refused }))
}
