/** Calls back on an emitter's event, and returns a function that stops watching. */
type Watch<Emitter> = (emitter: Emitter, callback: () => void) => () => void

/**
 * Shares one listener among all subscribers of an emitter, because listener removal is linear and Node warns above
 * ten listeners.
 */
export function createSharedListener<Emitter extends object>(watch: Watch<Emitter>): Watch<Emitter> {
  const watched = new WeakMap<Emitter, { callbacks: Set<() => void>; stop: () => void }>()
  return (emitter, callback) => {
    const callbacks = watched.get(emitter)?.callbacks ?? new Set()
    if (callbacks.size === 0) {
      watched.set(emitter, { callbacks, stop: watch(emitter, () => callbacks.forEach((each) => each())) })
    }
    callbacks.add(callback)
    return () => {
      if (callbacks.delete(callback) && callbacks.size === 0) watched.get(emitter)?.stop()
    }
  }
}
