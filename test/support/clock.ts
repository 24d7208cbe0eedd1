/** A clock that moves only when it is told to. It is itself the function for the `clock` option. */
export function manualClock() {
  let now = 0
  return Object.assign(() => now, {
    advance(ms) {
      now += ms
    },
  })
}
