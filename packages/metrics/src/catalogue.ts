// Every metric, and how a scrape reads it. The exporters only translate.
import type { Source } from './collector.js'
import type { Histogram } from './histogram.js'
import { type Balance, type Labels, type LimitCounters, OUTCOMES, type LimiterCounters } from './counters.js'

export const HISTOGRAM_SUFFIXES = ['_bucket', '_sum', '_count'] as const

export interface Sample {
  /** Empty, except in a histogram. */
  readonly suffix: '' | (typeof HISTOGRAM_SUFFIXES)[number]
  readonly labels: Labels
  readonly value: number
}

type Reader<From> = (from: From) => Sample[] | Promise<Sample[]>

export interface Metric {
  /** Without the prefix, or a counter's `_total`. */
  readonly name: string
  /** The unit of a value, in the singular. */
  readonly unit: string
  readonly type: 'counter' | 'gauge' | 'histogram'
  readonly help: string
  /** How the workers of a cluster combine. Default: their sum. */
  readonly aggregator?: 'average' | 'max'
  readonly read: Reader<Source>
}

export const METRICS: readonly Metric[] = [
  {
    name: 'requests',
    unit: 'request',
    type: 'counter',
    help: 'Requests, by their one outcome.',
    read: createCounterReader(createOutcomeSamples),
  },
  {
    name: 'limit_requests',
    unit: 'request',
    type: 'counter',
    help: 'Requests as each limit saw them. A refusal counts against the limits that lacked the tokens.',
    read: createLimitReader(createOutcomeSamples),
  },
  {
    name: 'tokens',
    unit: 'token',
    type: 'gauge',
    help: 'Whole tokens in a global limit.',
    aggregator: 'average',
    read: createBalanceReader('remaining'),
  },
  {
    name: 'capacity',
    unit: 'token',
    type: 'gauge',
    help: 'The capacity of a global limit, at its current scale.',
    aggregator: 'average',
    read: createBalanceReader('capacity'),
  },
  {
    name: 'fill_ratio',
    unit: 'ratio',
    type: 'histogram',
    help: "The share of its capacity that a key's bucket held after each request.",
    read: createLimitReader(({ labels, fill }) => (fill ? createHistogramSamples(labels, fill) : [])),
  },
  {
    name: 'scale',
    unit: 'ratio',
    type: 'gauge',
    help: "The factor on a limit's rate and capacity.",
    aggregator: 'average',
    read: createLimitReader(({ labels, limit }) => createSingleSample(labels, limit.scale())),
  },
  {
    name: 'slots_in_use',
    unit: 'slot',
    type: 'gauge',
    help: 'Slots of a concurrent limit that this process holds.',
    read: createLimitReader(({ labels, limit }) => createSingleSample(labels, limit.slotsInUse())),
  },
  {
    name: 'queue_depth',
    unit: 'request',
    type: 'gauge',
    help: 'Requests in line.',
    read: createCounterReader(({ labels, observed }) => createSingleSample(labels, observed.waiting())),
  },
  {
    name: 'queue_wait_seconds',
    unit: 'second',
    type: 'histogram',
    help: 'Time spent in line, however it ended.',
    read: createCounterReader(({ labels, waits }) => createHistogramSamples(labels, waits)),
  },
  {
    name: 'cache_misses',
    unit: 'request',
    type: 'counter',
    help: 'Requests over the limit that the cache could not answer, by reason.',
    read: ({ name, limiter }) =>
      Object.entries(limiter.stats().cacheMisses).flatMap(([reason, count]) =>
        createSingleSample({ limiter: name, reason }, count),
      ),
  },
  {
    name: 'store_latency_seconds',
    unit: 'second',
    type: 'histogram',
    help: 'Round trips that a shared store answered.',
    read: createStoreReader(({ labels, roundTrips }) => createHistogramSamples(labels, roundTrips)),
  },
  {
    name: 'store_errors',
    unit: 'error',
    type: 'counter',
    help: 'Outages, overloads and reports of foreign values in a shared store.',
    read: createStoreReader(({ labels, storeErrors }) => createSingleSample(labels, storeErrors)),
  },
  {
    name: 'store_down',
    unit: 'outage',
    type: 'gauge',
    help: '1 while a shared store is in an outage.',
    aggregator: 'max',
    read: createStoreReader(({ labels, observed }) =>
      createSingleSample(labels, observed.storeStats()?.storeDown ? 1 : 0),
    ),
  },
  {
    name: 'keys',
    unit: 'key',
    type: 'gauge',
    help: 'Buckets held in this process.',
    read: createCounterReader(({ labels, observed }) =>
      createSingleSample(labels, observed.storeStats()?.keys),
    ),
  },
  {
    name: 'keys_evicted',
    unit: 'key',
    type: 'counter',
    help: 'Buckets forgotten before they were full, to stay within maxKeys.',
    read: createCounterReader(({ labels, observed }) =>
      createSingleSample(labels, observed.storeStats()?.evicted),
    ),
  },
]

export async function readAll<From>(items: Iterable<From>, read: Reader<From>): Promise<Sample[]> {
  return (await Promise.all(Array.from(items, async (item) => read(item)))).flat()
}

function createCounterReader(read: Reader<LimiterCounters>): Reader<Source> {
  return ({ counterSets }) => readAll(counterSets, read)
}

function createLimitReader(read: Reader<LimitCounters>): Reader<Source> {
  return createCounterReader(({ limits }) => readAll(limits, read))
}

function createBalanceReader(figure: keyof Balance): Reader<Source> {
  return createLimitReader(async (counters) =>
    createSingleSample(counters.labels, (await counters.balance())?.[figure]),
  )
}

function createStoreReader(read: Reader<LimiterCounters>): Reader<Source> {
  return createCounterReader((counters) =>
    counters.observed.storeStats()?.storeDown === undefined ? [] : read(counters),
  )
}

function createSingleSample(
  labels: Labels,
  value: number | undefined,
  suffix: Sample['suffix'] = '',
): Sample[] {
  return value === undefined ? [] : [{ suffix, labels, value }]
}

function createOutcomeSamples({ labels, requests }: LimiterCounters | LimitCounters): Sample[] {
  return OUTCOMES.flatMap((outcome, index) => createSingleSample({ ...labels, outcome }, requests[index]))
}

function createHistogramSamples(labels: Labels, histogram: Histogram): Sample[] {
  const buckets = histogram.cumulative()
  return [
    ...buckets.flatMap(([le, count]) => createSingleSample({ ...labels, le }, count, '_bucket')),
    ...createSingleSample(labels, histogram.sum, '_sum'),
    ...createSingleSample(labels, buckets.at(-1)?.[1], '_count'),
  ]
}
