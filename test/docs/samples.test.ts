import { beforeAll, describe, expect, it } from 'vitest'
import { pages, parsePage } from './pages.js'
import { isSample, typeCheck } from './type-check.js'

const faulty = parsePage(
  'faulty.md',
  `# Faults

\`\`\`ts
app.use(rateLimit({ rate: '5/s' }))
app.use(rateLimit({ windowMs: 60_000 }))
\`\`\`

- In a list:

  \`\`\`js
  import { createLimiter } from 'spillway/core'
  createLimiter({ algorithm: 'gcra' })
  \`\`\`

## Koa

\`\`\`ts
app.use(rateLimit({ key: (ctx) => ctx.request.ip }))
app.use(queue())
// @ts-expect-error
rateLimit({ max: 5 })
rateLimit({ max: 5 } as any)
const options = JSON.parse('{}')
import { absent } from 'spillway/absent'
\`\`\`
`,
)

const samples = pages.flatMap(({ blocks }) => blocks.filter(isSample))
let faults

beforeAll(() => {
  faults = typeCheck([...samples, ...faulty.blocks])
}, 180_000)

describe('the code samples of the manual', () => {
  it('type-check against the built packages', () => {
    expect(samples.map(({ path }) => path)).toEqual(expect.arrayContaining(['README.md', 'docs/options.md']))
    expect(faults.filter((fault) => !fault.startsWith(faulty.path))).toEqual([])
  })

  it.each([
    ['an unknown option', 5, 'windowMs'],
    ['a wrong value, in JavaScript', 12, 'gcra'],
    ['a step mounted as middleware', 19, 'Middleware'],
    ['a silenced error', 20, '@ts-expect-error'],
    ['a cast to any', 22, 'any'],
    ['a variable of type any', 23, 'any'],
    ['an import that does not exist', 24, 'spillway/absent'],
  ])('would fail on %s, by page and line', (_, line, text) => {
    expect(faults.filter((fault) => fault.startsWith(`faulty.md:${line}: `)).join()).toContain(text)
  })
})
