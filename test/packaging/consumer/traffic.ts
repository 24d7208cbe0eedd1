import { createServer } from 'node:http'
import { createLimiter } from '@spillway/core'
import { limitConnections, pace, RefusedError, throttle } from '@spillway/traffic'

export function build() {
  const call = throttle(() => 200, createLimiter({ rate: '1/h' }), { maxWait: '1s' })
  const server = createServer(async (_request, response) => {
    response.writeHead(await call().catch((error) => (error instanceof RefusedError ? 429 : 500))).end()
  })
  limitConnections(server, { rate: '100/s' })
  return server
}

export function keepsTypes(query: (table: string, rows: number) => Promise<string[]>): Promise<string[]> {
  const call = throttle(query, createLimiter(), { key: (table) => table, cost: (_table, rows) => rows })
  // @ts-expect-error The arguments are the function's.
  void call(5)
  // @ts-expect-error So are those of an option.
  throttle(query, createLimiter(), { cost: (table) => table })
  return call('users', 5)
}

export function keepsThis(method: (this: Date) => number): Promise<number> {
  const call = throttle(method, createLimiter())
  // @ts-expect-error It needs its receiver.
  void call()
  return call.call(new Date())
}

export const paced = (source: AsyncIterable<number>): AsyncIterable<number> =>
  pace(source, createLimiter({ key: ({ id }: { id: string }) => id }), { key: { id: 'jobs' } })
