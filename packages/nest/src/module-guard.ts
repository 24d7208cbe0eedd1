import { type CanActivate, type ExecutionContext, HttpException } from '@nestjs/common'
import type { HttpAdapterHost } from '@nestjs/core'
import { andThen, type MaybePromise, type AdapterAction, runHandler } from '@spillway/core/adapter'
import { adapter, type NestRequest, type NestResponse, sendReplayResponse, type Reply } from './adapter.js'
import { type Entered, REST } from './enhancers.js'
import { createFieldSubject, createMessageSubject, type Subject } from './operations.js'
import type { NestLimiter, Plans } from './plans.js'
import { RateLimitException } from './refusal.js'

const NOTHING_LEFT = (): boolean => true

/** The app's first guard. It runs a handler's limits, and defers those with `afterGuards` to the last guard. */
export class ModuleGuard implements CanActivate {
  constructor(
    private readonly plans: Plans,
    private readonly host: HttpAdapterHost,
  ) {}

  canActivate(context: ExecutionContext & Entered): MaybePromise<boolean> {
    if (context[REST] !== undefined) return true
    context[REST] = NOTHING_LEFT
    const plan = this.plans.find(context)
    if (plan === undefined || plan.before.length + plan.after.length === 0) return true
    // A route's method may also handle a microservice's message, which has no client address.
    if (!plan.kinds.includes(context.getType())) return true
    const subject = this.getSubject(context)
    if (plan.after.length > 0) context[REST] = () => runLimiters(plan.after, subject, 0)
    return runLimiters(plan.before, subject, 0)
  }

  private getSubject(context: ExecutionContext): Subject {
    const type = context.getType()
    const args = context.getArgs<unknown[]>()
    if (type === 'http') return { request: args[0] as NestRequest, reply: args[1] as Reply }
    const subject =
      type === 'ws'
        ? createMessageSubject(context, this.host)
        : createFieldSubject(context, this.host, this.plans.proxyHeaders)
    // Only the arguments reach a parameter decorator. A gateway looks for the pattern in the last.
    args.push(subject.request, args.at(-1))
    return subject
  }
}

function runLimiters(guards: readonly NestLimiter[], subject: Subject, index: number): MaybePromise<boolean> {
  const guard = guards[index]
  if (guard === undefined) return true
  return andThen(guard.check(subject.request, subject.reply), (action) =>
    action.kind === 'pass' ? runLimiters(guards, subject, index + 1) : executeAction(action, subject),
  )
}

/** After sending a response itself, the guard never settles: Nest would respond again on either outcome. */
function executeAction(
  action: Exclude<AdapterAction, { kind: 'pass' }>,
  { request, reply }: Subject,
): Promise<never> {
  const never = new Promise<never>(() => {})
  switch (action.kind) {
    case 'error':
      throw action.error
    case 'answer':
      if (adapter.getResponseState(reply) === 'unsent' && request.executionContext === undefined)
        for (const [name, value] of action.headers) adapter.setHeader(reply, name, value)
      throw new RateLimitException(action, request.rateLimit)
    case 'replay':
      sendReplayResponse(reply, action.body)
      return never
    case 'handler':
      return runHandler(() => action.handler(request, reply, action.decision)).then((body) => {
        const isUnsent = body !== undefined && body !== reply && adapter.getResponseState(reply) === 'unsent'
        if (isUnsent) (reply as unknown as NestResponse).send(body)
        return never
      })
    case 'gone':
      if (request.executionContext === undefined) return never
      throw new HttpException('The client disconnected.', 499)
  }
}
