import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'

function findChromium() {
  const name = process.env.CHROMIUM || 'chromium'
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, name))
  const path = [...candidates, name].find((candidate) => existsSync(candidate))
  if (!path)
    throw new Error(`${name} is not on PATH. Run "node scripts/programs.js chromium", or set CHROMIUM.`)
  return path
}

export const launchBrowser = () =>
  chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu', '--disable-quic'] })
