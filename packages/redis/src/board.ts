// A board is a hash. docs/admin.md describes what its fields hold.
import { type BoardCall, type BoardReply, VERSION_FIELD } from '@spillway/core/driver'
import { type Script, createScript } from './clients/client.js'

/** The reply is one string, which all clients decode identically: the time, then field names and values, one per line. */
export const BOARD_SCRIPT: Script = createScript(`
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local reply = string.format('%.0f', now)
local isKnown = (redis.call('HGET', KEYS[1], '${VERSION_FIELD}') or '') == ARGV[1]
if not isKnown then
  local parts = ARGV[5] == '' and redis.call('HGETALL', KEYS[1]) or {}
  for field in ARGV[5]:gmatch('[^,]+') do
    local value = redis.call('HGET', KEYS[1], field)
    if value then parts[#parts + 1] = field .. '\\n' .. value end
  end
  reply = reply .. '\\n' .. table.concat(parts, '\\n')
end
if #ARGV > 5 and now <= tonumber(ARGV[2]) and (isKnown or ARGV[4] == '') then
  -- Fields are set first: Redis checks maxmemory only at a script's first write.
  for at = 6, #ARGV, 2 do
    if ARGV[at + 1] ~= '' then redis.call('HSET', KEYS[1], ARGV[at], ARGV[at + 1]) end
  end
  for at = 6, #ARGV, 2 do
    if ARGV[at + 1] == '' then redis.call('HDEL', KEYS[1], ARGV[at]) end
  end
  if ARGV[3] ~= '' then redis.call('PEXPIREAT', KEYS[1], ARGV[3]) end
end
return reply
`)

const NO_VERSION = '\n'

export function encodeBoardCall({
  knownVersion = NO_VERSION,
  notAfter,
  expiresAt,
  changes,
  isConditional,
  only = [],
}: BoardCall): string[] {
  const fields = changes.flatMap(([field, value]) => [field, value ?? ''])
  return [
    knownVersion,
    String(notAfter),
    String(expiresAt ?? ''),
    isConditional ? '1' : '',
    only.join(),
    ...fields,
  ]
}

export function decodeBoardReply(reply: unknown): BoardReply {
  const [now, ...parts] = String(reply).split('\n')
  const fields = Array.from(
    { length: parts.length >> 1 },
    (_, index) => [parts[2 * index]!, parts[2 * index + 1]!] as const,
  )
  return { now: Number(now), isSelective: true, fields: parts.length === 0 ? undefined : fields }
}
