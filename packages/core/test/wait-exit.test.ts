import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, it } from 'vitest'

it('keeps the process alive while somebody waits, and lets it exit after close', async () => {
  const program = `
    import { createLimiter } from '@spillway/core'

    const slow = createLimiter({ rate: '1/min', initial: 0 })
    console.log((await createLimiter({ rate: '20/s', initial: 0 }).wait('key')).allowed)
    const waiters = Array.from({ length: 5 }, () => slow.wait('key', { maxWait: '10min' }))
    await slow.close()
    console.log((await Promise.all(waiters)).filter(({ allowed }) => !allowed).length)`
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', program], {
    cwd: import.meta.dirname,
    env: { NO_COLOR: '1' },
    timeout: 25_000,
  })
  expect(stdout).toBe('true\n5\n')
})
