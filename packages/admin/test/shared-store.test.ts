import { createAdmin } from '@spillway/admin'
import { createLimiter, memoryStore } from '@spillway/core'
import { expect, it, onTestFinished, vi } from 'vitest'
import { START } from './support.js'

/** In fake time, with a store whose clock is `skewMs` ahead of the process's. */
function onSharedStore(skewMs = 0) {
  vi.useFakeTimers({ now: START })
  onTestFinished(() => void vi.useRealTimers())
  const server = memoryStore({ clock: () => Date.now() + skewMs })
  const store = {
    shared: true,
    apply: async (kind, requests) => server.apply(kind, requests),
    board: vi.fn(async (call) => server.board(call)),
    stats: () => server.stats(),
  }
  const limiter = createLimiter({ name: 'api', store })
  const admin = createAdmin(limiter)
  onTestFinished(() => admin.close())
  return { limiter, admin, board: store.board }
}

it.each([-600_000, -5000, 5000, 600_000])(
  "a rule ends on time in an idle process, with the store's clock %i ms ahead",
  async (skewMs) => {
    const { limiter, admin } = onSharedStore(skewMs)
    await admin.block('mallory', { for: '10s' })
    await vi.advanceTimersByTimeAsync(9900)
    expect(await limiter.peek('mallory')).toMatchObject({
      allowed: false,
      retryAfterMs: expect.closeTo(100, -1),
    })
    await vi.advanceTimersByTimeAsync(200)
    expect((await limiter.peek('mallory')).allowed).toBe(true)
  },
)

it('answers many questions at once', async () => {
  const { admin } = onSharedStore()
  expect(await Promise.all(Array.from({ length: 10 }, () => admin.top()))).toEqual(Array(10).fill([]))
})

it('calls a store that has stopped answering once a minute, until it answers', async () => {
  const { admin, board } = onSharedStore()
  const answer = board.getMockImplementation()
  board.mockImplementation(() => new Promise(() => {}))
  await vi.advanceTimersByTimeAsync(150_000)
  board.mockClear()
  await vi.advanceTimersByTimeAsync(120_000)
  expect(board).toHaveBeenCalledTimes(2)
  board.mockImplementation(answer)
  await vi.advanceTimersByTimeAsync(60_000)
  expect(await admin.overrides()).toEqual([])
})
