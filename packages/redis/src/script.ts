import { DURABLE_GAIN, ONCE_MEMORY, RECEIPT_LIFETIME } from '@spillway/core/driver'
import { ARITHMETIC, INTEGER_MATH, STEPPED, STEPPED_UTC } from './lua-arithmetic.js'
import { FAST_PATH } from './lua-fast-path.js'
import {
  CHECK_CAPACITY,
  IS_VALID_STATE,
  PACK_REPLY,
  PACK_VALUE,
  SET_VALUE,
  toLuaByte,
} from './lua-fragments.js'
import {
  ABSENT,
  BATCH_KINDS,
  CHARGE,
  CHARGE_BYTES,
  COARSE_UNIT,
  FOREIGN,
  HEADER,
  KINDS,
  LATE,
  LINGER,
  RECEIPT,
  RECEIPT_MISMATCH,
  RULE,
  VALUE,
  VALUE_BYTES,
  VERSION,
} from './wire.js'

const START = String.raw`
local call, pack, read, program = redis.call, struct.pack, struct.unpack, ARGV[1]
local time = call('TIME')
local now = time[1] * 1e6 + time[2]
local notAfter, count, ruleCount, batchKind, offset = read('${HEADER}', program)

local recordKey = (batchKind == ${BATCH_KINDS.once} or batchKind == ${BATCH_KINDS.receipt}) and KEYS[count + 1]
local sequence
if batchKind == ${BATCH_KINDS.receipt} then
  local previous, asksEviction
  sequence, previous, asksEviction, offset = read('${RECEIPT}', program, offset)
  local receipt = call('GET', recordKey)
  local stored = receipt and read('<d', receipt) or 0
  if stored == sequence then return receipt:sub(9) end
  if stored ~= previous then
    -- If the server denies INFO, assume that it has evicted keys.
    local stats = asksEviction == 1 and redis.pcall('INFO', 'stats')
    local evictedKeys = type(stats) == 'string' and stats:match('evicted_keys:(%d+)')
    return pack('<dBdB', now, ${RECEIPT_MISMATCH}, stored, evictedKeys == '0' and 0 or 1)
  end
elseif recordKey then
  local earlierReply = call('GET', recordKey)
  if earlierReply then return earlierReply end
end
if now > notAfter then return pack('<dB', now, ${LATE}) end
`

const LOAD_VALUES = String.raw`
local values = count > 0 and call('MGET', unpack(KEYS, 1, count)) or {}
local absent
for i = 1, count do
  if not values[i] then
    absent = absent or {}
    absent[#absent + 1] = KEYS[i]
  end
end
-- MGET returns nil for a key of another type, such as a list, which SET would overwrite.
if absent and call('EXISTS', unpack(absent)) > 0 then
  for i = 1, count do
    if not values[i] and call('EXISTS', KEYS[i]) == 1 then values[i] = ${toLuaByte(FOREIGN)} end
  end
end

-- After a server switches to cluster mode, a bucket may still be stored under its key without the hash tag.
-- That key is in another hash slot, which some servers forbid a script to access, hence pcall.
local tag = ARGV[2]
for i = 1, tag and count or 0 do
  local untagged = not values[i] and redis.pcall('GET', (KEYS[i]:gsub(tag, '', 1)))
  if type(untagged) == 'string' then values[i] = untagged end
end
`

const PARSE_BUCKETS = String.raw`
-- Parses head, the first 18 bytes of a value, which hold the refill configuration. Returns nil if it is invalid.
local function parseRule(head, capacity, initial)
  local version, mode, gain, period = read('<BBdd', head)
  if version ~= ${VERSION} or mode > 15 or not (gain >= 0 and period >= 1 and (gain + period) % 1 == 0) then return end
  return {
    head = head, gain = gain, period = period, refill = mode % 4,
    unit = mode % 8 >= 4 and ${COARSE_UNIT} or 1e6, linger = mode >= 8 and ${LINGER} or 0,
    capacity = capacity, initial = initial,
  }
end

-- Indexed both by rule number and by head.
local rules = {}
for i = 1, ruleCount do
  local head, capacity, initial
  head, capacity, initial, offset = read('${RULE}', program, offset)
  local rule = parseRule(head, capacity, initial)
  rules[i], rules[head] = rule, rule
end

-- A bucket is { rule, spent, fading, anchor, changed }, or false if the stored value is invalid.
local buckets = {}
for i = 1, count do
  local value, bucket = values[i], false
  if not value then
    bucket, values[i] = { false, 0, 0, 0, false }, ${toLuaByte(ABSENT)}
  elseif #value == ${VALUE_BYTES} then
    local head, spent, fading, anchor = read('${VALUE}', value)
    local rule = rules[head] or parseRule(head)
    if rule and ${IS_VALID_STATE} then
      -- Mirrors core's followClock: moves anchor back if the server's clock has moved backwards.
      local followed = anchor
      if anchor > now and rule.refill ~= ${STEPPED_UTC} then
        followed = now
      elseif anchor - now > rule.period then
        followed = now - now % rule.period
      end
      bucket = { rule, spent, fading, followed, followed ~= anchor }
    end
  end
  if not bucket then values[i] = ${toLuaByte(FOREIGN)} end
  buckets[i] = bucket
end
`

const DECIDE = String.raw`
-- Decides the charge at offset and recurses over the rest of its step, so each refilled state stays in locals.
-- Returns the next step's offset, then allowed, allFit and times for the step, which are nil if a value is invalid.
local function decide(offset, allowed, allFit, fitting)
  local kind, times, left, position, number, shadow, cost, requiredUnits, chargedIn = read('${CHARGE}', program, offset)
  local bucket, rule, after = buckets[position], rules[number], offset + left * ${CHARGE_BYTES}
  if kind == ${KINDS.reset} then
    buckets[position] = { false, 0, 0, 0, true }
    return offset + ${CHARGE_BYTES}
  end
  if kind == ${KINDS.peek} or not bucket then return after end

  local stored, capacity = bucket[1], rule.capacity
  local differs = stored and stored.head ~= rule.head
  if differs and kind ~= ${KINDS.take} then rule, capacity, cost = getRuleChangeFunctions().getAdjustmentParameters(bucket, rule, cost) end
  local used, spent, fading, anchor = refill(stored, bucket[2], bucket[3], bucket[4], rule)
  times = fitting or times
  ${CHECK_CAPACITY}
  if not fits then allowed, allFit = allowed and shadow == 1, false end
  if left > 1 then after, allowed, allFit, times = decide(offset + ${CHARGE_BYTES}, allowed, allFit, times) end
  if not times then return after end

  local saves = kind ~= ${KINDS.take} or allFit or (allowed and shadow == 0)
  if saves then
    if cost < 0 then cost = chargedIn >= 0 and chargedIn ~= anchor and 0 or math.max(cost, -spent) end
    if kind == ${KINDS.repay} then
      cost = math.min(cost, math.max(0, capacity - used))
      if used == 0 and chargedIn >= 0 and chargedIn < anchor then anchor = chargedIn end
    end
    used, spent = used + cost * times, spent + cost * times
    if used <= 0 then
      used, spent, fading, anchor = restart(rule, 0, now)
      rule = rule.linger > 0 and rule
    end
  elseif differs and getRuleChangeFunctions().isNewRule(stored, rule) then
    saves = getRuleChangeFunctions().shouldAdoptRule(bucket, rule, requiredUnits, fits, spent, fading, anchor)
  else
    saves = rule.linger > 0 and (not stored or now >= getExpiryTime(unpack(bucket, 1, 4)))
  end
  if saves then
    if rule and rule.gain == ${DURABLE_GAIN} and rule.refill == ${STEPPED} then fading = now > anchor and now - anchor or 0 end
    bucket[1], bucket[2], bucket[3], bucket[4], bucket[5] = rule, spent, fading, anchor, true
  end
  return after, allowed, allFit, times
end

while offset <= #program do offset = decide(offset, true, true) end
`

const SAVE = String.raw`
-- Redis checks maxmemory only at a script's first write, so a batch is saved atomically.
local reply = ${PACK_REPLY}
if sequence then
  call('SET', recordKey, pack('<d', sequence) .. reply, 'PX', '${RECEIPT_LIFETIME / 1000}')
elseif recordKey then
  call('SET', recordKey, reply, 'PX', math.ceil((notAfter + ${ONCE_MEMORY} - now) / 1000) + 10)
end
local lastTtlMs, ttlText
for i = 1, count do
  local bucket = buckets[i]
  if bucket and bucket[5] then
    local rule, spent, fading, anchor = bucket[1], bucket[2], bucket[3], bucket[4]
    if rule then
      local head, expiry = rule.head, getExpiryTime(rule, spent, fading, anchor)
      local value = ${PACK_VALUE}
      ${SET_VALUE}
    elseif values[i] ~= ${toLuaByte(ABSENT)} then
      call('DEL', KEYS[i])
      if tag then redis.pcall('DEL', (KEYS[i]:gsub(tag, '', 1))) end
    end
  end
end
return reply
`

/**
 * Runs one batch: load, decide as core's `decide.ts` does, and save. A property test compares the two.
 * `wire.ts` encodes the script's argument and decodes its reply. A uniform batch usually returns from `FAST_PATH`.
 */
export const SCRIPT: string =
  START + LOAD_VALUES + INTEGER_MATH + FAST_PATH + ARITHMETIC + PARSE_BUCKETS + DECIDE + SAVE
