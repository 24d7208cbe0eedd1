// Lua source that both the fast path and the general path inline. A Lua function would cost a closure allocation in
// every script call. Each fragment names the Lua variables that it reads and assigns.
import { VALUE } from './wire.js'

/** The longest time in microseconds for which an unused bucket is stored. */
export const MAX_IDLE: number = 3653 * 86_400e6

/** A Lua string literal of one byte. */
export const toLuaByte = (value: number): string => `'\\${value}'`

/** Expression: whether the stored `spent`, `fading` and `anchor` are valid. False for NaN and infinities. */
export const IS_VALID_STATE = 'spent >= 0 and fading >= 0 and (spent + fading + anchor) % 1 == 0'

/** Expression: `spent` minus the continuous refill of `gain` per `period` during `elapsed`. It may be negative. */
export const CONTINUOUS_USAGE = 'spent - mulDiv(elapsed, gain, period, 0)'

/** Expression: the time at which a continuous refill of `gain` per `period` since `anchor` amounts to `units`. */
export const emitContinuousRefillTime = (units: string): string =>
  `anchor + mulDiv(${units}, period, gain, gain - 1)`

/** Statements: move `anchor` forward by the whole periods in `elapsed`, and subtract their refill from `spent`. */
export const emitAnchorAdvance = (beforeAdvance = ''): string => `if elapsed >= period then
    local periods = (elapsed - elapsed % period) / period
    ${beforeAdvance}
    spent, anchor = spent - periods * gain, anchor + periods * period
    if spent < 0 then spent = 0 end
  end`

/** Statements: limit `expiry` to `MAX_IDLE` after the `period` that starts at `anchor`. */
export const CAP_EXPIRY: string = `local latestExpiry = anchor + period + ${MAX_IDLE}
  if expiry > latestExpiry then expiry = latestExpiry end`

/** Statements: declare `fits`, and reduce `times` to the number of takes of `cost` that `capacity - used` allows. */
export const CHECK_CAPACITY = `local spareUnits = capacity - used - requiredUnits
  local fits = spareUnits >= 0 and capacity > 0
  if fits and times > 1 and cost > 0 then times = math.min(times, 1 + math.floor(spareUnits / cost)) end`

/** Expression: the stored value for `head`, `spent`, `fading` and `anchor`. */
export const PACK_VALUE: string = `pack('${VALUE}', head, spent, fading, anchor)`

/**
 * Statements: store `value` under `KEYS[i]` until `expiry`. `lastTtlMs` and `ttlText` cache the formatted TTL.
 * The TTL has a margin of 10 ms, because Redis counts it from a time that it read before `now`.
 */
export const SET_VALUE = `local ttlMs = (expiry - now) / 1000
  ttlMs = ttlMs > 0 and ttlMs - ttlMs % 1 + 10 or 10
  if ttlMs ~= lastTtlMs then lastTtlMs, ttlText = ttlMs, string.format('%d', ttlMs) end
  call('SET', KEYS[i], value, 'PX', ttlText)`

/** Expression: the reply, which is `now` followed by the loaded `values`. */
export const PACK_REPLY = `pack('<d', now) .. table.concat(values)`
