// Run by `lerna version`, which versions the workspaces but not the root package that a git install gets.
// lerna then updates the lockfile, and commits what is staged.
import { execSync } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'

const read = (file) => JSON.parse(readFileSync(file, 'utf8'))
const manifest = { ...read('package.json'), version: read('lerna.json').version }

writeFileSync('package.json', `${JSON.stringify(manifest, null, 2)}\n`)
execSync('git add package.json', { stdio: 'inherit' })
