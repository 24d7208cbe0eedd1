import { createServer } from 'node:http'
import { createLimiter, memoryStore, type Decision } from '@spillway/core'

interface User {
  id: string
}

export function build() {
  const limiter = createLimiter({ rate: '1/h' })
  return createServer((_request, response) => {
    response.writeHead(limiter.take('everyone').allowed ? 200 : 429).end()
  })
}

export function synchronousInMemory(user: User): Decision[] {
  const limiter = createLimiter({ store: memoryStore(), key: ({ id }: User) => id })
  // @ts-expect-error The subject is what the key function reads.
  limiter.take(5)
  return [limiter.take(user), limiter.peek(user), limiter.refund(user, 1)]
}

export async function asynchronousWithAnAsyncOption(user: User): Promise<Decision> {
  const limiter = createLimiter({ key: async ({ id }: User) => id })
  // @ts-expect-error The decision has to be awaited.
  void limiter.take(user).allowed
  return limiter.take(user)
}

// @ts-expect-error A bare number is no rate.
export const misconfigured = () => createLimiter({ rate: 100 })

export function waiting(signal: AbortSignal): Promise<Decision> {
  return createLimiter().wait('alice', { cost: 2, maxWait: '5s', priority: 1, signal })
}
