import {
  CAP_EXPIRY,
  CHECK_CAPACITY,
  CONTINUOUS_USAGE,
  emitAnchorAdvance,
  emitContinuousRefillTime,
  IS_VALID_STATE,
  MAX_IDLE,
  PACK_REPLY,
  PACK_VALUE,
  SET_VALUE,
  toLuaByte,
} from './lua-fragments.js'
import { ABSENT, BATCH_KINDS, CHARGE, KINDS, RULE_BYTES, UNIFORM_TAKES, VALUE, VALUE_BYTES } from './wire.js'

/** Statement: declare `times`, the number of takes from bucket `i`. */
const READ_TIMES = `local times = hasTimes and read('<H', program, timesOffset + 2 * i - 2) or 1`

/**
 * Runs a uniform batch (see `wire.ts`) without closures or per-bucket tables, and returns from the script.
 *
 * A stored value that is invalid, has another configuration, or has an `anchor` in the future or older than `MAX_IDLE`
 * ends it before its first write. It then rewrites `program` in the general encoding for the code that follows.
 * That fallback is in the same script call, because a second call could run after a later batch on the same bucket.
 */
export const FAST_PATH: string = String.raw`
if batchKind == ${BATCH_KINDS.uniform} then
  local head, capacity, _, gain, period, cost, requiredUnits, timesOffset = read('${UNIFORM_TAKES}', program, offset)
  local hasTimes = timesOffset <= #program
  -- The new value and the expiry of bucket i are at 2i - 1 and 2i. The value is false after a refusal.
  local writes = { false, false }
  for i = 1, count do
    local value, used, spent, fading, anchor = values[i], 0
    if value then
      local storedHead
      if #value == ${VALUE_BYTES} then storedHead, spent, fading, anchor = read('${VALUE}', value) end
      local elapsed = storedHead == head and ${IS_VALID_STATE} and now - anchor
      if not elapsed or elapsed < 0 or elapsed > ${MAX_IDLE} then
        writes = nil
        break
      end
      used = ${CONTINUOUS_USAGE}
      ${emitAnchorAdvance()}
    end
    if used <= 0 then used, spent, fading, anchor = 0, 0, 0, now end
    ${READ_TIMES}
    ${CHECK_CAPACITY}
    if fits then
      spent = spent + cost * times
      local expiry = ${emitContinuousRefillTime('spent')}
      ${CAP_EXPIRY}
      writes[2 * i - 1], writes[2 * i] = ${PACK_VALUE}, expiry
    else
      writes[2 * i - 1], writes[2 * i] = false, false
    end
  end

  if writes then
    local lastTtlMs, ttlText
    for i = 1, count do
      local value, expiry = writes[2 * i - 1], writes[2 * i]
      if value then
        ${SET_VALUE}
      end
      if not values[i] then values[i] = ${toLuaByte(ABSENT)} end
    end
    return ${PACK_REPLY}
  end

  local parts = { program:sub(1, offset + ${RULE_BYTES - 1}) }
  for i = 1, count do
    ${READ_TIMES}
    parts[i + 1] = pack('${CHARGE}', ${KINDS.take}, times, 1, i, 1, 0, cost, requiredUnits, -1)
  end
  program = table.concat(parts)
end
`
