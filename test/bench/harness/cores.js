import { spawnSync } from 'node:child_process'

/** The cores that a process may use, or none where there is no taskset. */
function coresOf(pid) {
  const { status, stdout } = spawnSync('taskset', ['-cp', String(pid)], { encoding: 'utf8' })
  if (status !== 0) return []
  return stdout
    .match(/[\d,-]+(?=\s*$)/)[0]
    .split(',')
    .flatMap((range) => {
      const [first, last = first] = range.split('-').map(Number)
      return Array.from({ length: last - first + 1 }, (_, offset) => first + offset)
    })
}

// A contender may be pinned already, so it asks about the process that launched it.
const cores = coresOf(process.send ? process.ppid : process.pid)

export const canSeparateCores = cores.length > 1

/** Keeps a command on the usable core at `index` (-1 is the last), where that is possible. */
export function onCore(index, command) {
  if (index === undefined || !canSeparateCores) return command
  return ['taskset', '-c', String(cores.at(index)), ...command]
}
