import type { DurableLimit } from '../../algorithms/bucket-request.js'
import type { PartitionBatcher } from './partition-batcher.js'

const CLOSE_TIMEOUT_MS = 5000
const RETRY_DELAY_MS = 100

/**
 * Makes one attempt to send all pending writes, and retries while the limiter that owns `reporter` has pending writes
 * to quotas or slots. After 5 s, it reports those writes as lost.
 */
export async function closeLanes(
  lanes: readonly PartitionBatcher[],
  reporter: DurableLimit['reporter'] | undefined,
): Promise<void> {
  const state = { hasTimedOut: false }
  async function writePending(lane: PartitionBatcher): Promise<void> {
    while (!state.hasTimedOut) {
      await lane.settle()
      if (reporter === undefined || !lane.hasPendingWrites(reporter)) return
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS))
    }
  }
  const timeout = Promise.withResolvers<undefined>()
  const timer = setTimeout(() => timeout.resolve(undefined), CLOSE_TIMEOUT_MS)
  await Promise.race([Promise.all(lanes.map(writePending)), timeout.promise])
  state.hasTimedOut = true
  clearTimeout(timer)
  for (const lane of lanes) lane.close(reporter)
}
