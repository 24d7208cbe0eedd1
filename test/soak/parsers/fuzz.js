// The fuzz phase: CI's own properties, with another seed and many more cases.
import { spawnSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'

const ROOT = fileURLToPath(new URL('../../..', import.meta.url))

export function soakFuzz({ cases, seed }, findings) {
  const { status } = spawnSync(process.execPath, ['node_modules/vitest/vitest.mjs', 'run', 'test/fuzz/'], {
    cwd: ROOT,
    stdio: 'inherit',
    env: { ...process.env, FUZZ_CASES: cases, FUZZ_SEED: seed },
  })
  if (status !== 0)
    findings.add([['A fuzzed property does not hold', 'See its counterexample above.']], 'fuzz')
}
