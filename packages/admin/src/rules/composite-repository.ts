import type { MaybePromise } from '@spillway/core/internal'
import { BoardClient } from '../fleet/board-client.js'
import type { ManagedLimiter } from '../fleet/limiters.js'
import { compareRules, type RuleInput, type KnownRule, type StoredRule } from './rule.js'
import { RuleRepository, type RuleListener } from './rule-repository.js'

/** The limiter's rules, and those of each name that its routes share with other services. */
export class CompositeRuleRepository {
  private readonly repositories = new Map<string, RuleRepository>()
  private readonly polling = new Set<RuleRepository>()

  /** `boards` is the main limiter's client, whose polls keep its clock offset current. */
  constructor(
    private readonly boards: BoardClient,
    private readonly listener: RuleListener,
  ) {}

  get failure(): Error | undefined {
    return this.repositories.values().find(({ failure }) => failure)?.failure
  }

  /** Returns a promise until the first read of this owner's rules has succeeded or failed. */
  open(managedLimiter: ManagedLimiter): MaybePromise<void> {
    if (this.repositories.has(managedLimiter.owner)) return undefined
    const boards = managedLimiter.owner === '' ? this.boards : new BoardClient(managedLimiter)
    const repository = new RuleRepository(boards, managedLimiter.owner, this.listener)
    this.repositories.set(managedLimiter.owner, repository)
    return repository.load()
  }

  /** Each owner's rules, in the order in which they were made. */
  listInForce(): KnownRule[] {
    return this.listByOwner().flatMap((rules) => rules.sort(compareRules))
  }

  /** One unsorted list for each owner. */
  listByOwner(): KnownRule[][] {
    return Array.from(this.repositories.values(), (repository) => repository.listInForce())
  }

  /** Uses the clock of the rule's owner, as `listInForce` does: each owner's store has its own clock. */
  getRemainingMs({ owner, until }: KnownRule): number {
    return until - this.repositories.get(owner)!.boards.now()
  }

  poll(): void {
    for (const repository of this.repositories.values()) {
      if (this.polling.has(repository)) continue
      this.polling.add(repository)
      const done = (): void => void this.polling.delete(repository)
      repository.refresh().then(done, done)
    }
  }

  async refresh(): Promise<void> {
    await Promise.all(this.repositories.values().map((repository) => repository.refresh()))
  }

  add({ owner = '', ...ruleInput }: RuleInput): Promise<StoredRule> {
    return this.repositories.get(owner)!.add(ruleInput)
  }

  async remove(id: string): Promise<StoredRule | undefined> {
    return (await Promise.all(this.repositories.values().map((repository) => repository.remove(id)))).find(
      Boolean,
    )
  }

  setEnd({ owner, id }: KnownRule, end: number): Promise<void> {
    return this.repositories.get(owner)!.setEnd(id, end)
  }
}
