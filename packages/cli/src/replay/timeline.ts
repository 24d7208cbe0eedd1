import type { Log } from '../log/log.js'

/** Requests in equal steps of time. */
export interface Timeline {
  readonly step: string
  /** Epoch seconds. */
  readonly starts: readonly number[]
  readonly allowed: readonly number[]
  readonly refused: readonly number[]
}

const MAX_STEPS = 400
const STEP_SECONDS = Object.entries({
  second: 1,
  '10 seconds': 10,
  minute: 60,
  '5 minutes': 300,
  '15 minutes': 900,
  hour: 3600,
  '6 hours': 21_600,
  day: 86_400,
  week: 604_800,
  '52 weeks': 31_449_600,
})

export function createTimeline({ times }: Log, admitted: Uint8Array): Timeline {
  const first = times[0]! / 1000
  const last = times.at(-1)! / 1000
  const [step, seconds] = STEP_SECONDS.find(([, size]) => (last - first) / size <= MAX_STEPS)!
  const origin = Math.floor(first / seconds) * seconds
  const getStepIndex = (time: number): number => Math.floor((time - origin) / seconds)
  // An extra empty step gives the last step its width in a plot.
  const starts = Array.from({ length: getStepIndex(last) + 2 }, (_, index) => origin + index * seconds)
  const allowed = starts.map(() => 0)
  const refused = starts.map(() => 0)
  times.forEach((time, index) => (admitted[index] === 1 ? allowed : refused)[getStepIndex(time / 1000)]!++)
  return { step, starts, allowed, refused }
}
