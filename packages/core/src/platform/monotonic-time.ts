// Real time, unless a test has faked it: Vitest, Jest and Sinon replace `hrtime`, and node:test replaces only `Date`.
import process from 'node:process'

/** The quickest clock that Node has. */
const realHrtime = process.hrtime
/** Cleared once fake timers have been seen, so that a process without them pays nothing for `lead`. */
const untouched: { hrtime: unknown } = { hrtime: realHrtime }
/** How far fake timers have run ahead. It is kept after they are removed, so that time never steps back. */
let lead = 0
let fake = { source: undefined as unknown, reading: 0, micros: 0 }

export function getMonotonicMicros(): number {
  return process.hrtime === untouched.hrtime && !isDateMocked() ? toMicros(realHrtime()) : getFakeableMicros()
}

function isDateMocked(): boolean {
  return (Date as { isMock?: boolean }).isMock === true
}

function toMicros(time: readonly [number, number]): number {
  return time[0] * 1e6 + Math.floor(time[1] * 0.001)
}

/** Each set of fakes has an origin of its own, and a limiter may outlive several, so only their advances count. */
function getFakeableMicros(): number {
  untouched.hrtime = undefined
  const { hrtime } = process
  const real = toMicros(realHrtime())
  if (hrtime === realHrtime && !isDateMocked()) return real + lead

  const [source, reading] = hrtime === realHrtime ? [Date, Date.now() * 1000] : [hrtime, toMicros(hrtime())]
  if (source !== fake.source) {
    // Sinon's `hrtime`, which Vitest and Jest use, starts at 0, and may have been advanced already.
    fake = { source, reading: source === hrtime && 'clock' in hrtime ? 0 : reading, micros: real + lead }
  }
  fake.micros += Math.max(0, Math.round(reading - fake.reading))
  fake.reading = reading
  lead = Math.max(lead, fake.micros - real)
  return fake.micros
}
