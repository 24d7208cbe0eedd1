// Handlers for the read-only dashboard commands.
import { type Decision, SpillwayError } from '@spillway/core'
import { invalidOption, isInRange, parseAddress, peekKey, withoutFallbackMark } from '@spillway/core/internal'
import type { AdminService } from '../admin/admin-service.js'
import { type Target, trimKey } from '../fleet/limiters.js'
import { bindsOwner, appliesTo } from '../rules/scope.js'
import { getStoredKeys } from '../rules/rule-inputs.js'
import type { KnownRule } from '../rules/rule.js'
import { countRefusals, countRequests } from '../top/counters.js'
import { MINUTE_MS, rankKeys, type Report, getSeries, STEP_MS } from '../top/report.js'
import type { LimitView, Overview, DashboardCommand, KeyStatus } from './protocol.js'
import { formatNumber, createRuleView, formatSize } from './display-format.js'

const TOP_KEYS = 10
const RULES_SHOWN = 100

const sumCounts = (counts: readonly number[]): number => counts.reduce((total, count) => total + count, 0)
const getTargetId = ({ limit, route }: Target): string => JSON.stringify([limit.name, route])

export function getTarget({ limiters }: AdminService, { limit }: DashboardCommand): Target {
  const target = limiters.listTargets().find((each) => getTargetId(each) === limit)
  if (target === undefined)
    throw invalidOption('limit', limit, 'This process has no such limit. Reload the page.')
  return target
}

export async function getOverview(
  service: AdminService,
  command: DashboardCommand,
): Promise<Omit<Overview, 'admins' | 'readOnly'>> {
  const { boards, limiters, enforcer, traffic } = service
  const { reports, failure } = await getReports(service)
  const start = traffic.firstMinute * MINUTE_MS
  const steps = Math.floor((boards.now() - start) / STEP_MS)
  const targets = limiters.listTargets().map((target) => {
    const series = getSeries(reports, target.limit.identity.keyspace, traffic.firstMinute, steps + 1)
    return {
      target,
      series,
      view: createLimitView(target, sumCounts(series.allowed), sumCounts(series.refused)),
    }
  })
  const { target, series, view } =
    targets.find((each) => each.view.id === command.limit) ?? targets.reduce(selectMoreInformative)
  const ruled = target.engine.limits.getRuledLimit(target.engine.limits.getByName(view.name))
  const top = rankKeys(
    reports,
    target.limit.identity.keyspace,
    command.by === 'refused' ? countRefusals : countRequests,
  )
  // Excludes the current step, which is incomplete.
  const toPerSecond = (counts: number[]): number[] =>
    counts.slice(0, steps).map((count) => (count * 1000) / STEP_MS)
  const rules = enforcer.repository.listInForce()
  const { counts } = limiters.main.engine.reporter
  const isDown = failure !== undefined || limiters.main.engine.store.stats().storeDown === true
  return {
    store: isDown ? 'down' : boards.isShared ? 'up' : 'local',
    storeError: failure?.message,
    processes: new Set(reports.map(({ process }) => process)).size,
    limits: targets.map((each) => each.view),
    chosen: view.id,
    top: top.slice(0, TOP_KEYS).map(({ key, allowed, refused }) => ({
      key,
      allowed,
      refused,
      isBlocked: ruled?.getBlock(key) !== undefined,
    })),
    series: [
      Array.from({ length: steps }, (_, step) => (start + (step + 1) * STEP_MS) / 1000),
      toPerSecond(series.allowed),
      toPerSecond(series.refused),
    ],
    rules: rules.slice(-RULES_SHOWN).reverse().map(createRuleView),
    ruleCount: rules.length,
    process: [
      ['Allowed', counts.allowed],
      ['Refused', counts.refused],
      ['Waiting now', counts.waiting],
      ['Slots in use', counts.slotsInUse],
    ],
  }
}

export async function getKeyStatus(service: AdminService, command: DashboardCommand): Promise<KeyStatus> {
  const target = getTarget(service, command)
  const keys = getStoredKeys(target, command.key!)
  const rules = listRules(service, target, keys)
  const summary = await Promise.try(() =>
    peekKey(target.engine, trimKey(command.key!), { limit: target.limit.name }),
  ).then(formatStatus, async (error: unknown) => {
    if (!(error instanceof SpillwayError)) throw error
    // The limit's rate depends on a request, or the store is unavailable.
    const { reports } = await getReports(service)
    const seen = rankKeys(reports, target.limit.identity.keyspace, countRequests).find(({ key }) =>
      keys.includes(key),
    )
    if (seen !== undefined)
      return `${formatNumber(seen.remaining)} of ${formatNumber(seen.capacity)} left at its latest request.`
    return error.code === 'SPILLWAY_STORE_UNAVAILABLE'
      ? error.message
      : 'Its limit depends on the request, and it is not among the recent top keys.'
  })
  return { key: keys[0]!, summary, rules: rules.slice(-RULES_SHOWN).map(createRuleView) }
}

/** Lists the rules that apply to one client of the limit. `keys` are the possible encodings of its key. */
function listRules(
  { enforcer, limiters }: AdminService,
  { owner, limit }: Target,
  keys: readonly string[],
): KnownRule[] {
  const address = parseAddress(withoutFallbackMark(keys[0]!).split('/')[0])
  const isForClient = (rule: KnownRule): boolean =>
    rule.kind === 'overrideAll' ||
    (rule.addresses !== undefined && isInRange(address, rule.addresses)) ||
    keys.some((key) => rule.keys?.includes(key))
  return enforcer.repository
    .listInForce()
    .filter((rule) => bindsOwner(rule, owner) && isForClient(rule) && appliesTo(rule, limit, limiters))
}

/** While the store is unavailable, returns only this process's reports. */
async function getReports({
  enforcer,
  traffic,
}: AdminService): Promise<{ reports: Report[]; failure?: Error }> {
  const { failure } = enforcer.repository
  if (failure !== undefined) return { reports: traffic.getProcessReports(), failure }
  return traffic.getFleetReports().then(
    (reports) => ({ reports }),
    (error: unknown) => ({ reports: traffic.getProcessReports(), failure: error as Error }),
  )
}

function createLimitView(target: Target, allowed: number, refused: number): LimitView {
  const limit = target.engine.limits.getByName(target.limit.name)
  const kind = limit.rateResolver.isConcurrent ? 'concurrent' : limit.identity.calendar ? 'calendar' : 'rate'
  const { name, key } = limit
  return {
    id: getTargetId(target),
    name,
    route: target.route,
    size: formatSize(limit),
    kind,
    hasOwnPeriods: kind === 'calendar' && limit.identity.calendar!.fixed === undefined,
    isCommon: key.isCommon,
    allowed,
    refused,
  }
}

/** Prefers a per-client limit, then the limit with the most requests. */
function selectMoreInformative<Item extends { view: LimitView }>(first: Item, second: Item): Item {
  const getScore = ({ view }: Item): number => (view.isCommon ? -1 : view.allowed + view.refused)
  return getScore(second) > getScore(first) ? second : first
}

function formatStatus({ limits: [limit] }: Decision): string {
  if (limit === undefined) return 'Unlimited.'
  const { banned, remaining, capacity, retryAfterMs } = limit
  if (!banned) return `${formatNumber(remaining)} of ${formatNumber(capacity)} left.`
  return retryAfterMs === Infinity
    ? 'Blocked.'
    : `Blocked or banned for ${formatNumber(Math.ceil(retryAfterMs / 60_000))} min more.`
}
