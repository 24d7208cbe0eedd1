import { invalidOption } from '../options/errors.js'
import { matchChoice } from '../options/option-checks.js'
import { IssuedDecision } from '../limiter/decision.js'
import type { RequestFinisher } from './request-context.js'

type Test<Request> = (status: number, request: Request) => boolean | PromiseLike<boolean>

/** `'success'` is 2xx, and `'failure'` is 400 and up. */
export type RefundWhen<Request> = 'success' | 'failure' | Test<Request>

const TESTS = {
  success: (status: number) => status >= 200 && status < 300,
  failure: (status: number) => status >= 400,
}

/** A client that disconnects gets no refund. */
export function withRefund<Request>(
  finish: RequestFinisher<Request>,
  value: RefundWhen<Request> | undefined,
): RequestFinisher<Request> {
  if (value === undefined) return finish
  const choice = matchChoice(value, ['success', 'failure'])
  const deservesRefund = typeof value === 'function' ? value : choice && TESTS[choice]
  if (deservesRefund === undefined) {
    throw invalidOption(
      'refundWhen',
      value,
      "Give 'success', 'failure', or a function of the status and the request.",
    )
  }
  return (requestContext, stepResult, decision) => {
    const { host, request, response, storeResult } = requestContext
    if (
      stepResult.kind === 'admit' &&
      storeResult.bucketRequests.length > 0 &&
      host.adapter.getResponseState(response) === 'unsent'
    ) {
      host.adapter.onSent(request, response, async (status) => {
        try {
          if (await deservesRefund(status, request)) await IssuedDecision.getChargeTracker(decision).refund()
        } catch (error) {
          host.engine.reporter.reportOptionError('refundWhen', error)
        }
      })
    }
    return finish(requestContext, stepResult, decision)
  }
}
