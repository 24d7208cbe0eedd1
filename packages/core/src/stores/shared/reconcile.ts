// Corrects the pending-write log where the server did something other than what the callers were told.
import { wasCharged } from '../../algorithms/bucket-request.js'
import type { OpenBatch, Replay } from './batch.js'
import type { PendingOperation } from './operation.js'
import type { PendingWriteLog } from './pending-writes.js'
import { getUsedUnits } from './rollback/observations.js'

/** For calls that the outage policy decided and logged, and that the server ran too. Their store results are the server's. */
export function logLateReply(
  log: PendingWriteLog,
  calls: readonly PendingOperation[],
  { unanswered }: Replay,
): void {
  for (const call of calls) {
    if (call.stopsAtEmpty || unanswered.includes(call)) continue
    for (const bucketRequest of call.bucketRequests) {
      const { durable, cost } = bucketRequest.costSpec
      // The outage policy logs no refund to a rate that was sent.
      if ((durable || cost > 0) && wasCharged(call.storeResult, bucketRequest.costSpec))
        log.add(bucketRequest, -cost)
    }
  }
}

/** Logs, for each quota and slot, the change in `corrected` less the change that the server made in `actual`. */
export function logReplayDifferences(
  log: PendingWriteLog,
  batch: OpenBatch,
  actual: Replay,
  corrected: Replay,
  now: number,
): void {
  for (const [index, name] of batch.buckets.entries()) {
    if (name.costSpec.durable === undefined || !actual.loaded[index]) continue
    const getChange = ({ loaded, saved }: Replay): number =>
      getUsedUnits(saved[index]!, name.rule, now) - getUsedUnits(loaded[index]!, name.rule, now)
    log.add(name, getChange(corrected) - getChange(actual))
  }
}

/** A refund stops at zero usage. If it overtook its charge, which failed and is in the log, the rest is logged too. */
export function logClampedRefunds(
  log: PendingWriteLog,
  batch: OpenBatch,
  { loaded, saved, unanswered }: Replay,
  now: number,
): void {
  for (const [index, name] of batch.buckets.entries()) {
    const [before, after] = [loaded[index], saved[index]]
    if (!name.costSpec.durable || !before || after?.rule || name.isReset || !log.has(name)) continue
    let units = getUsedUnits(before, name.rule, now)
    for (const call of batch.calls) {
      const bucketRequest = call.bucketRequests.find((each) => batch.getPosition(each) === index)
      if (bucketRequest && !unanswered.includes(call) && wasCharged(call.storeResult, bucketRequest.costSpec))
        units += bucketRequest.costSpec.cost
    }
    if (units < 0) log.add(name, units)
  }
}
