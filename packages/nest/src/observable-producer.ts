// Nest unsubscribes from a handler's observable when the client disconnects. That stops a timer or a subject, but not a
// promise, a generator or a producer without a teardown. RxJS shows the difference only in its tree of subscriptions.
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common'
import { getHandlerRun } from '@spillway/core/adapter'
import { getRawResponse } from './handler-promises.js'

type Source = ReturnType<CallHandler['handle']>
type Observer = Record<'next' | 'error' | 'complete', (value?: unknown) => void>

/** A subscriber, another subscription or a teardown function. Only a subscriber has `isStopped`. */
interface Finalizer {
  readonly isStopped?: boolean
  readonly _finalizers?: readonly Finalizer[] | null
}

export function returnsObservable(prototype: object, name: string, method: object): boolean {
  const returnType = Reflect.getMetadata('design:returntype', prototype, name) as { name: string } | undefined
  return Reflect.getMetadata('__sse__', method) === true || returnType?.name === 'Observable'
}

/** The innermost interceptor. It keeps a request's slots while a producer runs on after its unsubscription. */
export class ProducerInterceptor implements NestInterceptor {
  intercept(context: ExecutionContext, next: CallHandler): Source {
    const source = next.handle()
    const run = getHandlerRun(getRawResponse(context.switchToHttp().getResponse()))
    if (run === undefined) return source
    const Observable = source.constructor as new (subscribe: (observer: Observer) => () => void) => Source
    return new Observable((observer) => {
      let isOpen = true
      const subscription = source.subscribe({
        next: (value) => observer.next(value),
        error(error) {
          isOpen = false
          observer.error(error)
        },
        complete() {
          isOpen = false
          observer.complete()
        },
      })
      const root = subscription as unknown as Finalizer
      // The handler is subscribed to asynchronously, so these are Nest's own.
      const ignored = new Set(listTeardowns(root))
      return () => {
        const running = isOpen ? findUncancellable(root, ignored) : []
        subscription.unsubscribe()
        if (running.length > 0) run.producerEnd = Promise.all(running.map(waitForStop))
      }
    })
  }
}

function listTeardowns(node: Finalizer): Finalizer[] {
  return (node._finalizers ?? []).flatMap((each) =>
    each.isStopped === undefined ? each : listTeardowns(each),
  )
}

/** The innermost subscribers whose producers gave no teardown. */
function findUncancellable(node: Finalizer, ignored: ReadonlySet<Finalizer>): Finalizer[] {
  const finalizers = (node._finalizers ?? []).filter((each) => !ignored.has(each))
  if (finalizers.length === 0) return [node]
  return finalizers.flatMap((each) => (each.isStopped === undefined ? [] : findUncancellable(each, ignored)))
}

/** A producer has stopped when it ends its subscriber, or finds it closed. */
function waitForStop(subscriber: Finalizer): Promise<void> {
  return new Promise((resolve) => {
    Object.defineProperties(subscriber, {
      closed: { get: () => (resolve(), true) },
      complete: { value: () => resolve() },
      error: { value: () => resolve() },
    })
  })
}
