import { join } from 'node:path'
import { defaultExclude, defineConfig } from 'vitest/config'
import { pagePlugin } from './scripts/page-plugin.js'

const packages = join(import.meta.dirname, 'packages')

/** What `npm test` leaves to `npm run test:all`: the long runs, and those that need more than Redis and PostgreSQL. */
const slow = [
  'packages/cli/test/report-page.test.ts',
  'packages/core/test/{algorithm-invariants,invariants}.test.ts',
  'test/admin/{browser,fleet,stores}.test.ts',
  'test/docs/commands.test.ts',
  'test/examples/{demo-page,examples,gateway}.test.ts',
  'test/faults/{cluster,continuity,distance,lost-replies,outages,policies,postgres,postgres-network,slots}.test.ts',
  'test/faults/exactly-once/*.test.ts',
  'test/fake-timers/runners.test.ts',
  'test/faults/simulation/slots.test.ts',
  'test/http/{client-disconnect,shared-store,hosts}.test.ts',
  'test/release/rolling-deploy.test.ts',
  'test/release/0.2.0/*.test.ts',
  'test/runtimes/*.test.ts',
  'test/stores/arithmetic/{lua,sql}.test.ts',
  'test/{cluster/cluster-store,sqlite/sqlite}.test.ts',
  'test/stores/{conformance,cluster,cluster-mode,connecting,multi-db,postgres-install,quota-periods,sentinel,silence}.test.ts',
]

/** These install and compile, which would starve the servers of the tests beside them. */
const installs = ['test/packaging/*.test.ts']

const http = ['test/http/**/*.test.ts']

const project = (name, include, exclude, options) => ({
  extends: true,
  test: { name, include, exclude: [...defaultExclude, ...exclude], ...options },
})

export default defineConfig({
  plugins: [pagePlugin],
  resolve: {
    // Tests run on the source. Those that start a process of their own get the built packages.
    alias: [
      { find: /^@spillway\/core\/(\w+)$/, replacement: join(packages, 'core/src/$1.ts') },
      { find: /^@spillway\/(\w+)$/, replacement: join(packages, '$1/src/index.ts') },
    ],
  },
  test: {
    testTimeout: 30_000,
    // Many tests spend their time waiting for a server, so even two cores have room for three.
    maxWorkers: 3,
    projects: [
      project('quick', ['{packages,test}/**/*.test.ts'], [...http, ...slow, ...installs]),
      // With a process for each file, these spend as long on loading five frameworks as on testing.
      project('http', http, slow, { isolate: false, setupFiles: ['test/http/fresh-modules.ts'] }),
      // Concurrent tests mostly wait for a timeout.
      project('slow', slow, [], { maxConcurrency: 16 }),
      project('installs', installs, [], { sequence: { groupOrder: 1 } }),
    ],
  },
})
