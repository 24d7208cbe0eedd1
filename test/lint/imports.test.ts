import { join } from 'node:path'
import { ESLint } from 'eslint'
import typescript from 'typescript-eslint'
import { expect, test } from 'vitest'

const eslint = new ESLint({
  cwd: join(import.meta.dirname, '../..'),
  // The snippets are in no TypeScript project, and the import rules need no types.
  overrideConfig: typescript.configs.disableTypeChecked,
  ruleFilter: ({ ruleId }) => ruleId.startsWith('no-restricted-'),
})

async function getLintMessages(directory: string, code: string): Promise<string[]> {
  const [result] = await eslint.lintText(code, { filePath: `${directory}/snippet.ts` })
  return result!.messages.map(({ message }) => message)
}

test.each([
  ['packages/core/src', 'express', 'core may import only'],
  ['packages/core/src/stores/shared', 'ioredis', 'core may import only'],
  ['packages/core/src/http', '@spillway/koa', 'core may import only'],
  ['packages/core/src/http', '@spillway/core', 'core may import only'],
  ...['http', 'https', 'http2', 'net', 'tls', 'stream', 'stream/promises'].map((name) => [
    'packages/core/src/http',
    `node:${name}`,
    'Only http/node/',
  ]),
  ['packages/core/src/http', './node/client-disconnect.js', 'Only http/node/'],
  ['packages/core/src/http/cache', '../node/recorder.js', 'Only http/node/'],
  ['packages/core/src/http/node', 'express', 'core may import only'],
  ['packages/core/src/options', '../algorithms/bucket-config.js', 'options/ lies below algorithms/'],
  ['packages/core/src/stores/shared', '../../limiter/engine.js', 'stores/ lies below limiter/'],
  ['packages/core/src/limiter', '../features/queue/wait.js', 'limiter/ lies below features/'],
  ['packages/core/src/limiter/rules', '../../features/calendar/calendar.js', 'limiter/ lies below features/'],
  ['packages/core/src/limiter', '../setup/create-engine.js', 'limiter/ lies below setup/'],
  ['packages/core/src/features/queue', '../concurrency/epochs.js', 'another feature'],
  ['packages/core/src/features/bans', '../../features/calendar/calendar.js', 'another feature'],
  ['packages/core/src/features/load', '../../setup/create-engine.js', 'features/ lies below setup/'],
  ['packages/core/src/features/queue', '../../http/adapter.js', 'features/ lies below http/'],
  ['packages/core/src/features/queue', 'express', 'core may import only'],
  ['packages/core/src/setup', '../http/adapter.js', 'setup/ lies below http/'],
  ['packages/core/src/algorithms', '../index.js', 'entry points'],
  ['packages/core/src/http/cache', '../../adapter.js', 'entry points'],
  ['packages/core/src/http/cache', '../../../test/support/model.js', 'may not leave src'],
  ['packages/express/src', '@spillway/koa', 'express may import only'],
  ['packages/express/src', 'koa', 'express may import only'],
  ['packages/express/src', '@spillway/core/driver', 'express may import only'],
  ['packages/express/src', '../../core/src/http/http-limiter.js', 'may not leave src'],
  ['packages/redis/src', '@spillway/core/adapter', 'redis may import only'],
  ['packages/metrics/src', '@spillway/core/internal', 'metrics may import only'],
  ['packages/cli/src/log', '../replay/decide.js', 'log/ lies below replay/'],
  ['packages/cli/src/report', '../command/main.js', 'report/ lies below command/'],
  ['packages/cli/src/replay', '@spillway/traffic', 'cli may import only'],
  ['examples/koa/src', '@spillway/core/internal', 'only the public API'],
  ['examples/koa/src', '../../express/src/app.js', 'may not leave src'],
])('%s may not import %s', async (directory, source, reason) => {
  for (const code of [`import type { A } from '${source}'`, `export * from '${source}'`])
    expect(await getLintMessages(directory, code)).toEqual([expect.stringContaining(reason)])
})

test.each([
  ['packages/core/src/http/cache', 'lru-cache'],
  ['packages/core/src/http/cache', '../adapter.js'],
  ['packages/core/src/http/cache', '../../options/rate.js'],
  ['packages/core/src/limiter', 'node:crypto'],
  ['packages/core/src/features/queue', '../../limiter/engine.js'],
  ['packages/core/src/features/queue', './waiter.js'],
  ['packages/core/src/setup', '../features/bans/ban-enforcer.js'],
  ['packages/core/src/http', 'node:crypto'],
  ['packages/core/src/http/node', 'node:http'],
  ['packages/koa/src', 'koa'],
  ['packages/koa/src', '@spillway/core/adapter'],
  ['packages/postgres/src', '@spillway/core/driver'],
  ['packages/cli/src/command', '../log/log.js'],
  ['examples/gateway/src', '@spillway/redis'],
])('%s may import %s', async (directory, source) => {
  expect(await getLintMessages(directory, `import { a } from '${source}'`)).toEqual([])
})

test.each(["await import('express')", "type App = import('express').Express"])(
  '%s does not bypass the import rules',
  async (code) => {
    expect(await getLintMessages('packages/core/src', code)).toEqual([
      expect.stringContaining('import declaration'),
    ])
  },
)
