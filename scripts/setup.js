// Makes a checkout ready to run: installs when the lockfile has changed, then builds.
// `node scripts/setup.js example` does only what `npm start` needs.
import { execSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'

const SCOPES = {
  all: { install: '--workspaces', build: 'npm run --silent build' },
  example: {
    install:
      '--workspaces --workspace examples/express --workspace packages/express --workspace packages/admin',
    build: 'npm run --silent prepare && npx tsc --project examples/express',
  },
}

const scope = process.argv[2] ?? 'all'
const stamp = 'node_modules/.installed-lockfile'
const lockfile = createHash('sha256').update(readFileSync('package-lock.json')).digest('hex')
const installed = existsSync(stamp) ? readFileSync(stamp, 'utf8') : ''
const run = (command) => execSync(command, { stdio: 'inherit' })

if (installed !== `${lockfile} all` && installed !== `${lockfile} ${scope}`) {
  console.log('Installing dependencies…')
  const flags =
    '--include-workspace-root --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error'
  run(`npm ci ${SCOPES[scope].install} ${flags}`)
  writeFileSync(stamp, `${lockfile} ${scope}`)
}
console.log('Building…')
run(SCOPES[scope].build)
