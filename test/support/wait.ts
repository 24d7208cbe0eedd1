import { expect, vi } from 'vitest'

/** Retries `assertion` every `interval` ms until it does not throw, for at most `timeout` ms. Resolves to its result. */
export const waitUntil = (assertion, { timeout = 10_000, interval = 2 } = {}) =>
  vi.waitFor(assertion, { timeout, interval })

/** Retries the matcher that follows against the result of `getValue`, for at most 15 s. */
export const expectPolledValue = (getValue) => expect.poll(getValue, { timeout: 15_000 })
