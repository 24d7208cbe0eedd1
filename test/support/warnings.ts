import { onTestFinished, vi } from 'vitest'

/** Silences process warnings until the test ends. Returns a function that lists Spillway's so far. */
export function captureWarnings() {
  const emitWarning = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
  onTestFinished(() => emitWarning.mockRestore())
  return () =>
    emitWarning.mock.calls
      .map(([message, options]) => ({ message, code: options?.code }))
      .filter(({ code }) => code?.startsWith('SPILLWAY_'))
}
