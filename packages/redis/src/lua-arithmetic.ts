// Core's bucket arithmetic in Lua. It reads the variable `now`.
// Each function and upvalue costs an allocation in every script call that reaches its definition, so constants are
// inlined. Frequent code uses operators instead of `math.floor` and `math.max`, each of which is a call into C.
import {
  CAP_EXPIRY,
  CONTINUOUS_USAGE,
  emitAnchorAdvance,
  emitContinuousRefillTime,
  MAX_IDLE,
} from './lua-fragments.js'
import { CONTINUOUS } from './wire.js'

const MAX_SAFE = Number.MAX_SAFE_INTEGER
export const STEPPED = 1
export const STEPPED_UTC = 2
const SLIDING = 3

/** Mirrors core's `integer-math.ts`. */
export const INTEGER_MATH: string = String.raw`
-- floor((a * b + addend) / divisor). Past 2^53 it multiplies bit by bit, keeping only the remainder.
local function mulDiv(a, b, divisor, addend)
  local sum = a * b + addend
  if sum <= ${MAX_SAFE} then return (sum - sum % divisor) / divisor end
  local rest = math.fmod(a, divisor)
  local whole = (a - rest) / divisor * b
  if rest * b + addend <= ${MAX_SAFE} then return whole + math.floor((rest * b + addend) / divisor) end
  local quotient, remainder, bits, bit = 0, 0, b, 2 ^ 52
  while bit >= 1 do
    quotient, remainder = quotient * 2, remainder * 2
    if bits >= bit then bits, remainder = bits - bit, remainder + rest end
    while remainder >= divisor do quotient, remainder = quotient + 1, remainder - divisor end
    bit = bit / 2
  end
  return whole + (remainder + addend >= divisor and quotient + 1 or quotient)
end
`

/** Mirrors core's `bucket-usage.ts`. */
const USAGE = String.raw`
local function getFadingAfter(rule, spent, fading, periods)
  return periods == 0 and fading or math.min(rule.gain, math.max(0, spent - (periods - 1) * rule.gain))
end

local function getUsedAfter(rule, spent, fading, elapsed)
  local gain, period = rule.gain, rule.period
  if rule.refill == ${CONTINUOUS} then
    local used = ${CONTINUOUS_USAGE}
    return used > 0 and used or 0
  end
  local periods = math.floor(elapsed / period)
  local used = math.max(0, spent - periods * rule.gain)
  if rule.refill ~= ${SLIDING} then return used end
  return used + mulDiv(getFadingAfter(rule, spent, fading, periods), (periods + 1) * period - elapsed, period, period - 1)
end

-- Returns the time at which the usage falls to target, which must be 0 or more.
local function getTimeAtUsage(rule, spent, fading, anchor, target)
  local gain, period = rule.gain, rule.period
  if spent + (rule.refill == ${SLIDING} and fading or 0) <= target then return -math.huge end
  if spent > target and gain == 0 then return math.huge end
  if rule.refill == ${CONTINUOUS} then return ${emitContinuousRefillTime('spent - target')} end
  local periods = spent > target and math.ceil((spent - target) / gain) or 0
  if rule.refill ~= ${SLIDING} then return anchor + periods * period end
  local spareUnits = target - math.max(0, spent - periods * gain)
  return anchor + (periods + 1) * period - mulDiv(spareUnits, period, getFadingAfter(rule, spent, fading, periods), 0)
end

local function getExpiryTime(rule, spent, fading, anchor)
  local fullAt = getTimeAtUsage(rule, spent, fading, anchor, 0)
  local expiry, period = (fullAt > anchor and fullAt or anchor) + rule.linger, rule.period
  ${CAP_EXPIRY}
  return expiry
end

-- restart, refill and changeRule return the used units, then the bucket's new spent, fading and anchor.
local function restart(rule, used, at)
  return used, used, 0, rule.refill == ${STEPPED_UTC} and at - at % rule.period or at
end
`

/** Mirrors core's `config-change.ts` and its use in `decide.ts`. The closures are created on first use. */
const CONFIG_CHANGE = String.raw`
local ruleChangeFunctions
local function getRuleChangeFunctions()
  if ruleChangeFunctions then return ruleChangeFunctions end

  -- Lua 5.4 rounds to 64-bit integers, whose sums and products wrap around. These wrappers return doubles.
  local function floor(number) return math.floor(number) + 0.0 end
  local function ceil(number) return math.ceil(number) + 0.0 end

  local function convertUnits(units, from, to)
    return from.unit <= to.unit and units * (to.unit / from.unit) or units / (from.unit / to.unit)
  end

  local function hasSamePeriods(a, b)
    return a.period == b.period and a.unit == b.unit and a.refill == b.refill
  end

  local function convertPeriodicBucket(from, to, used, spent, fading, anchor, at)
    local since, period = anchor, to.period
    if from.refill == ${STEPPED_UTC} then since = fading > 0 and math.min(at, anchor + fading) or at end
    local firstStart = to.refill == ${STEPPED_UTC} and since - since % period or since
    local start = to.refill == ${CONTINUOUS} and at or at - (at - firstStart) % period
    local function getRefillDuring(time)
      return math.min(mulDiv(time, to.gain, period, 0), floor(convertUnits(mulDiv(time, from.gain, from.period, 0), from, to)))
    end
    local unpaid = from.refill == ${SLIDING} and ceil(convertUnits(fading, from, to)) or 0
    if period < from.period then unpaid = math.max(0, unpaid - getRefillDuring(from.period)) end
    used, spent = ceil(convertUnits(used, from, to)), ceil(convertUnits(spent, from, to))
    local deficit = math.min(used, spent + unpaid - getRefillDuring(start - firstStart))
    if deficit <= 0 then return restart(to, 0, at) end
    if to.refill ~= ${SLIDING} then
      return deficit, deficit, to.refill == ${STEPPED_UTC} and math.max(1, at - start) or 0, start
    end
    local stillFading, rest = math.min(deficit, used - spent), start + period - at
    fading = math.min(to.gain, mulDiv(stillFading, period, rest, 0))
    return deficit, deficit - mulDiv(fading, rest, period, period - 1), fading, start
  end

  local function changeRule(from, to, used, spent, fading, anchor, at)
    if hasSamePeriods(from, to) and (from.gain == to.gain or to.refill ~= ${CONTINUOUS}) then
      return used, spent, fading, anchor
    end
    if from.refill ~= ${CONTINUOUS} then return convertPeriodicBucket(from, to, used, spent, fading, anchor, at) end
    if to.refill ~= ${CONTINUOUS} or from.unit ~= to.unit or from.gain == 0 or to.gain == 0 then
      return restart(to, ceil(convertUnits(used, from, to)), at)
    end
    local sinceLastUnit = at - anchor - mulDiv(spent - used, from.period, from.gain, from.gain - 1)
    local partOfUnit = sinceLastUnit * from.gain / from.period
    return restart(to, used, at - floor(partOfUnit * to.period / to.gain))
  end

  local function isNewRule(stored, rule)
    return stored.gain ~= rule.gain or not hasSamePeriods(stored, rule)
  end

  local function isRefilling(stored, spent, fading, anchor)
    return getUsedAfter(stored, spent, fading, math.max(0, now - anchor)) > 0 and now < getExpiryTime(stored, spent, fading, anchor)
  end

  -- Returns the rule, capacity and cost for an adjustment. A bucket that is still refilling keeps its stored rule.
  local function getAdjustmentParameters(bucket, rule, cost)
    local stored = bucket[1]
    if not (isNewRule(stored, rule) and isRefilling(unpack(bucket, 1, 4))) then return rule, rule.capacity, cost end
    return stored, floor(convertUnits(rule.capacity, rule, stored)), floor(convertUnits(cost, rule, stored))
  end

  -- Whether a refused take converts the bucket to rule. spent, fading and anchor are the converted state.
  local function shouldAdoptRule(bucket, rule, requiredUnits, fits, spent, fading, anchor)
    if fits or not isRefilling(unpack(bucket, 1, 4)) then return true end
    local stored, affordable = bucket[1], math.max(0, rule.capacity - requiredUnits)
    local dueBefore = getTimeAtUsage(stored, bucket[2], bucket[3], bucket[4], floor(convertUnits(affordable, rule, stored)))
    return dueBefore > getTimeAtUsage(rule, spent, fading, anchor, affordable)
  end

  ruleChangeFunctions = { changeRule = changeRule, isNewRule = isNewRule, getAdjustmentParameters = getAdjustmentParameters, shouldAdoptRule = shouldAdoptRule }
  return ruleChangeFunctions
end
`

/** Mirrors core's `refill.ts`. */
const REFILL = String.raw`
local function refill(previous, spent, fading, anchor, rule)
  if not previous then return restart(rule, rule.capacity - rule.initial, now) end
  local at = now > anchor and now or anchor
  local elapsed, gain, period = at - anchor, previous.gain, previous.period
  local used = getUsedAfter(previous, spent, fading, elapsed)
  if used == 0 or elapsed > ${MAX_IDLE} then
    if (used == 0 and previous.linger == 0) or now >= getExpiryTime(previous, spent, fading, anchor) then
      return restart(rule, rule.capacity - rule.initial, at)
    end
    if used == 0 then return restart(rule, 0, at) end
  end
  ${emitAnchorAdvance(`if previous.refill == ${SLIDING} then fading = getFadingAfter(previous, spent, fading, periods) end`)}
  if previous.head == rule.head then return used, spent, fading, anchor end
  return getRuleChangeFunctions().changeRule(previous, rule, used, spent, fading, anchor, at)
end
`

export const ARITHMETIC: string = USAGE + CONFIG_CHANGE + REFILL
