import { randomUUID } from 'node:crypto'
import { toDurableKeyspace } from '../algorithms/bucket-request.js'
import { conflictingOption, invalidOption } from '../options/errors.js'
import { checkOptionNames, orDefault, readChoice } from '../options/option-checks.js'
import { parseRate } from '../options/rate.js'
import { Key, type KeyContext } from '../keys/key.js'
import { readAlgorithm } from '../limiter/algorithm.js'
import { readBan } from '../features/bans/ban-options.js'
import { createConcurrency } from '../features/concurrency/concurrent.js'
import { Calendar, CYCLE_OPTIONS } from '../features/calendar/calendar.js'
import { Limit } from '../limiter/limit.js'
import {
  type LimiterOptions,
  NAMED_LIMIT_OPTIONS,
  type NamedLimitOptions,
  SIZE_OPTIONS,
} from '../limiter/options.js'
import type { Reporter } from '../limiter/reporter.js'
import { readScale } from '../features/load/scale-option.js'

const MAX_LIMITS = 32

/** `scope` sets the buckets apart from those of other limiters with the same name. `epochMs` comes with a chosen store. */
export function readLimits<Subject>(
  options: LimiterOptions<Subject>,
  context: KeyContext<Subject> & {
    readonly reporter: Reporter<Subject>
    readonly isShared: boolean
    readonly epochMs: (() => number) | undefined
  },
  scope: readonly string[],
): Limit<Subject>[] {
  const limiterName = readName(orDefault(options.name, 'default'), 'name')
  // Nothing says that two unnamed limiters mean the same buckets, so they never share them.
  const owner = options.name === undefined ? [`?${randomUUID()}`] : [limiterName, ...scope].map(escapeName)
  const { rate, concurrent, capacity, initial, limits } = options
  const entries: NamedLimitOptions<Subject>[] =
    limits === undefined ? [{ name: limiterName, rate, concurrent, capacity, initial }] : readEntries(options)

  const shardBy = readShardBy(options.shardBy, entries)
  const commonShard = shardBy === undefined ? owner.join('/') : undefined

  const all = entries.map((entry, index) => {
    const path = limits === undefined ? '' : `limits[${index}].`
    const isConcurrent = entry.concurrent !== undefined
    if (!isConcurrent && entry.rate === undefined && entry.capacity !== undefined) {
      throw conflictingOption(`${path}capacity`, entry.capacity, "Give a rate too, as in rate: '10/s'.")
    }
    const complete = {
      ...entry,
      rate: isConcurrent ? entry.rate : orDefault(entry.rate, '100/min'),
      // A request holds one slot, whatever it costs the other limits.
      cost: isConcurrent && limits !== undefined ? orDefault(entry.cost, 1) : entry.cost,
      shadow: orDefault(entry.shadow, options.shadow),
      status: orDefault(entry.status, options.status),
      algorithm: getAlgorithm(entry, options, path),
      onError: orDefault(entry.onError, options.onError),
      reserve: orDefault(entry.reserve, options.reserve),
      ban: orDefault(entry.ban, options.ban),
    }
    const keyOption = orDefault(entry.key, orDefault(options.key, context.source.defaultKey))
    const key = new Key(keyOption, entry.key === undefined ? 'key' : `${path}key`, context)
    const picksShard = entry.name === shardBy
    if (key.isGlobal && shardBy !== undefined && !picksShard) {
      throw conflictingOption(
        'shardBy',
        shardBy,
        `The global limit '${entry.name}' spans all shards. Give it a limiter of its own.`,
      )
    }
    const ownKeyspace = [...owner, escapeName(entry.name)].join('/')
    const keyspace = isConcurrent ? toDurableKeyspace(ownKeyspace, 'slots') : ownKeyspace
    const scaleOption = orDefault(entry.scale, options.scale)
    const report = (error: Error): void => context.reporter.reportOptionError(`${path}scale`, error)
    const scale = scaleOption === undefined ? undefined : readScale(scaleOption, `${path}scale`, report)
    const isCalendar = readAlgorithm(complete.algorithm, `${path}algorithm`).name === 'calendar'
    if (!isCalendar) rejectCycle(entry, path)
    const cycle = {
      anchor: orDefault(entry.anchor, options.anchor),
      timeZone: orDefault(entry.timeZone, options.timeZone),
    }
    const calendar = isCalendar
      ? new Calendar<Subject>(cycle, path, keyspace, context.epochMs ?? throwMissingStore())
      : undefined
    return new Limit(complete, {
      path,
      keyspace,
      key,
      picksShard,
      commonShard,
      scale,
      calendar,
      durable: isCalendar || isConcurrent ? { name: entry.name, reporter: context.reporter } : undefined,
      concurrency: isConcurrent ? createConcurrency(context.isShared) : undefined,
      ban: complete.ban === undefined ? undefined : readBan(complete.ban, `${path}ban`, complete.onError),
    })
  })
  if (all.every(({ identity }) => identity.calendar === undefined)) rejectCycle(options, '')
  return all
}

/** A rate by the month or the year implies the calendar, over the algorithm that entries inherit too. */
function getAlgorithm<Subject>(
  { algorithm, rate, concurrent }: NamedLimitOptions<Subject>,
  options: LimiterOptions<Subject>,
  path: string,
): NamedLimitOptions<Subject>['algorithm'] {
  const own = options.limits === undefined ? options.algorithm : algorithm
  if (own !== undefined || concurrent !== undefined) return own
  const parsed =
    rate === undefined || typeof rate === 'function' ? 'unlimited' : parseRate(rate, `${path}rate`)
  return parsed !== 'unlimited' && parsed.calendar !== undefined ? 'calendar' : options.algorithm
}

function rejectCycle(options: { anchor?: unknown; timeZone?: unknown }, path: string): void {
  const option = CYCLE_OPTIONS.find((name) => options[name] !== undefined)
  if (option === undefined) return
  throw conflictingOption(
    path + option,
    options[option],
    "`anchor` and `timeZone` require algorithm: 'calendar'.",
  )
}

function throwMissingStore(): never {
  const fix =
    'A calendar limit needs a store that outlives the process, such as sqliteStore() or redisStore(). ' +
    'In a test, give memoryStore().'
  throw invalidOption('store', undefined, fix)
}

function readEntries<Subject>(options: LimiterOptions<Subject>): NamedLimitOptions<Subject>[] {
  const limits: unknown = options.limits
  if (!Array.isArray(limits) || limits.length === 0 || limits.length > MAX_LIMITS) {
    throw invalidOption('limits', limits, `Give an array of 1 to ${MAX_LIMITS} limits.`)
  }
  for (const size of SIZE_OPTIONS) {
    if (options[size] !== undefined)
      throw conflictingOption(size, options[size], 'Move it into an entry of limits.')
  }
  const taken = new Set<string>()
  return Array.from(limits as NamedLimitOptions<Subject>[], (entry, index) => {
    checkOptionNames(entry, NAMED_LIMIT_OPTIONS, `limits[${index}]`)
    const option = `limits[${index}].name`
    const name = readName(entry.name, option)
    // Clients compare policy names without regard to case.
    if (taken.has(name.toLowerCase()))
      throw conflictingOption(option, name, 'Each limit needs a name of its own.')
    taken.add(name.toLowerCase())
    return { ...entry, name }
  })
}

/** A single limit shards by its own key. */
function readShardBy(value: unknown, entries: readonly { name: string }[]): string | undefined {
  const names = entries.map(({ name }) => name)
  if (value !== undefined) return readChoice(value, 'shardBy', names)
  return names.length === 1 ? names[0] : undefined
}

function readName(value: unknown, option: string): string {
  const name = typeof value === 'string' ? value.trim() : ''
  if (/^[\x20-\x7e]{1,64}$/.test(name)) return name
  throw invalidOption(option, value, 'Give 1 to 64 printable ASCII characters: the name goes into headers.')
}

/** Leaves only characters that no store treats as special, and never the `/` between names. */
function escapeName(name: string): string {
  return name.replace(/[^\w.-]/g, (character) => `%${character.charCodeAt(0).toString(16)};`)
}
