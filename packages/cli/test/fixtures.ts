import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { PassThrough, Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { main } from '@spillway/cli'
import { afterAll } from 'vitest'

export const A = '203.0.113.7'
export const B = '203.0.113.8'

/** Client and second. At `LIMIT`, A's third request and its fourth are refused, and nothing else. */
export const REQUESTS = [
  [A, 0],
  [A, 0],
  [A, 1],
  [B, 2],
  [A, 9],
  [A, 10],
]
export const LIMIT = ['--rate', '6/min', '--capacity', '2']
export const COUNTS = { allowed: 4, refused: 2, clientsRefused: 1 }

export const twoDigits = (number) => String(number).padStart(2, '0')
export const msAt = (second) => Date.UTC(2025, 4, 17, 10, 5, second)
export const common = ([client, second], request = 'GET /') =>
  `${client} - - [17/May/2025:10:05:${twoDigits(second)} +0000] "${request} HTTP/1.1" 200 512`
export const LINES = REQUESTS.map((request) => common(request))

/** Returns a function that writes a file into a scratch folder, and gives its path. */
export function useFiles() {
  const folder = mkdtempSync(join(tmpdir(), 'spillway-cli-'))
  afterAll(() => rmSync(folder, { recursive: true }))
  return (name, content) => {
    writeFileSync(join(folder, name), content)
    return join(folder, name)
  }
}

export async function spillway(args, input = '', { isTTY = false } = {}) {
  const stdout = new PassThrough()
  const stderr = Object.assign(new PassThrough(), { isTTY, columns: 80 })
  const stdin = Readable.from([Buffer.from(input)], { objectMode: false })
  const code = await main(args, { stdin, stdout, stderr })
  return { code, out: await text(stdout.end()), err: await text(stderr.end()) }
}

export const json = async (args, input) => JSON.parse((await spillway([...args, '--json'], input)).out)
