export interface Tap {
  chunk?(bytes: Uint8Array): void
  /** Called once, unless the body is never read or cancelled. The stream closes after a returned promise resolves. */
  end(isWhole: boolean): void | Promise<void>
  /** Replaces the cancellation of the source, and has to call `cancelSource`. */
  cancel?(cancelSource: () => Promise<void>): void
  error?(): void
}

export interface TappedResponse {
  readonly response: Response
  /** Cancels the source, whether or not the copy's body is locked. */
  readonly cancel: (reason: unknown) => void
}

/** Returns a copy of `response` whose chunks are passed to `tap` lazily, as they are read. */
export function tapResponse(response: Response, tap: Tap): TappedResponse {
  if (response.body === null) return (void tap.end(true), { response, cancel() {} })
  const reader = (response.body as ReadableStream<Uint8Array>).getReader()
  let isOpen = true
  function end(isWhole: boolean): void | Promise<void> {
    isOpen = false
    return tap.end(isWhole)
  }
  function cancel(reason: unknown): void {
    if (!isOpen) return
    void end(false)
    if (tap.cancel) tap.cancel(() => reader.cancel(reason))
    else reader.cancel(reason).catch(() => {})
  }
  async function pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    const { done, value } = await reader.read().catch((error: unknown) => {
      if (isOpen) tap.error?.()
      if (isOpen) void end(false)
      throw error
    })
    if (done) {
      if (isOpen) await end(true)
      // This throws if the copy was cancelled, and a cancelled stream ignores that.
      controller.close()
    } else if (isOpen) {
      tap.chunk?.(value)
      controller.enqueue(value)
    }
  }
  const body = new ReadableStream<Uint8Array>({ pull, cancel }, { highWaterMark: 0 })
  return { response: new Response(body, response), cancel }
}
