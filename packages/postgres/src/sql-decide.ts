// Core's `decide.ts` in PL/pgSQL, on the text of the rows. A property test holds the two together.
import { DURABLE_GAIN, STATE_FORMAT } from '@spillway/core/driver'
import {
  type BucketNames,
  convertUnits,
  getExpiryTime,
  followClock,
  hasSamePeriods,
  refillBucket,
  restartBucket,
  type RuleNames,
  SCRATCH,
  getTimeAtUsage,
  getUsedUnitsAt,
} from './sql-arithmetic.js'
import { FOREIGN, KINDS, PRICE_FIELDS } from './wire.js'

const RULE_FIELDS = ['refill', 'unit', 'gain', 'period', 'linger'] as const
const BUCKET_FIELDS = ['spent', 'fading', 'anchor'] as const

function declareVariables<Field extends string>(
  fields: readonly Field[],
  prefix: string,
): Record<Field, string> {
  return Object.fromEntries(fields.map((field) => [field, prefix + field])) as Record<Field, string>
}

const rule: RuleNames = declareVariables(RULE_FIELDS, '')
const stored: RuleNames = declareVariables(RULE_FIELDS, 'stored_')
const bucket: BucketNames = declareVariables(BUCKET_FIELDS, '')
const before: BucketNames = declareVariables(BUCKET_FIELDS, 'before_')

const getCostField = (field: string): string => `prices[price + ${PRICE_FIELDS.indexOf(field) + 1}]`
/** Each statement costs time, so only what every charge needs is copied to a variable. */
const COPIED_FIELDS = [...RULE_FIELDS, 'capacity', 'cost']
const USED_WHEN_NEW = `capacity - ${getCostField('initial')}`

const DOUBLES = [
  ...COPIED_FIELDS,
  ...[stored, bucket, before].flatMap(Object.values<string>),
  ...SCRATCH,
  ...['used', 'room', 'times', 'units', 'affordable', 'due_before', 'due'],
]

export const DECIDE_VARIABLES: string = `${DOUBLES.map((name) => `${name} float8;`).join(' ')}
  kind int; charges int; price int; head text; stored_head text;
  allowed bool; all_fit bool; is_new_rule bool; is_refilling bool; keeps_stored bool;`

/** Gives the start of a state, up to `spent`. */
function getStateHead(names: RuleNames): string {
  return `concat('${STATE_FORMAT} ', ${RULE_FIELDS.map((field) => `${names[field]}::int8, ' '`).join(', ')})`
}

function readBucket(names: BucketNames): string {
  return BUCKET_FIELDS.map(
    (field, index) => `${names[field]} := split_part(state, ' ', ${index + 7})::float8;`,
  ).join('\n')
}

const READ_STORED_RULE = `${RULE_FIELDS.map((field, index) => `${stored[field]} := split_part(state, ' ', ${index + 2})::float8;`).join('\n')}
  stored_head := ${getStateHead(stored)};`

/** Most charges of a batch have the same price, so it is read only when it differs from the last. */
const READ_PRICE = `IF price IS DISTINCT FROM code[charge] OR keeps_stored THEN
    price := code[charge];
    ${COPIED_FIELDS.map((field) => `${field} := ${getCostField(field)};`).join('\n')}
    head := ${getStateHead(rule)};
    keeps_stored := false;
  END IF;`

/** A debt may be too large for a `bigint`. */
function writeState(names: RuleNames, head: string, fading = 'fading'): string {
  return `${getExpiryTime(bucket, names)}
  states[place] := ${head} || CASE WHEN spent < 9e18::float8 THEN spent::int8::text ELSE spent::text END
    || ' ' || (${fading})::int8::text || ' ' || anchor::int8::text;
  expiries[place] := ceil(expiry);`
}

/** Core's `isDurableConfig`: the bucket of a quota or a slot keeps the time from its anchor to its last write. */
const FADING_OR_WRITE_TIME = `CASE WHEN gain = ${DURABLE_GAIN}::float8 AND refill = 1::float8 THEN greatest(0, now - anchor) ELSE fading END`

const FORGET = "states[place] := ''; expiries[place] := 0;"

/** For the bucket in `state`, whose row is at `place`. */
export const FOLLOW_CLOCK: string = `IF split_part(state, ' ', 9)::float8 > now THEN
    ${READ_STORED_RULE}
    ${readBucket(bucket)}
    ${followClock(bucket, stored)}
    ${writeState(stored, 'stored_head')}
  END IF;`

/** An adjustment leaves a bucket that is refilling under the rule that it has. */
const KEEP_STORED_RULE = `capacity := floor(${convertUnits('capacity', rule, stored)});
  cost := floor(${convertUnits('cost', rule, stored)});
  ${RULE_FIELDS.map((field) => `${rule[field]} := ${stored[field]};`).join(' ')}
  head := stored_head;
  keeps_stored := true;
  is_new_rule := false;`

/** Sets `used`, and `room` to what the bucket holds beyond the charge's need. */
const CHECK = `IF state = '' THEN
    is_new_rule := false;
    used := ${USED_WHEN_NEW};
    ${restartBucket(bucket, rule, 'now')}
  ELSIF starts_with(state, head) THEN
    is_new_rule := false;
    ${readBucket(bucket)}
    ${getUsedUnitsAt('used', bucket, rule)}
    ${refillBucket(bucket, rule, rule, USED_WHEN_NEW)}
  ELSE
    ${READ_STORED_RULE}
    ${readBucket(bucket)}
    ${getUsedUnitsAt('used', bucket, stored)}
    is_new_rule := ${stored.gain} <> ${rule.gain} OR NOT ${hasSamePeriods(stored, rule)};
    ${getExpiryTime(bucket, stored)}
    is_refilling := used > 0 AND now < expiry;
    IF is_new_rule AND is_refilling AND kind <> ${KINDS.take} THEN ${KEEP_STORED_RULE} END IF;
    ${refillBucket(bucket, stored, rule, USED_WHEN_NEW)}
  END IF;
  room := CASE WHEN capacity > 0 THEN capacity - (used + ${getCostField('need')}) ELSE -1 END;`

const SPEND = `units := cost * times;
  IF kind <> ${KINDS.take} THEN
    units := greatest(units, CASE WHEN ${getCostField('charged_in')} <> anchor THEN 0 ELSE -spent END);
    IF kind = ${KINDS.repay} THEN
      units := least(units, greatest(0, capacity - used));
      IF used = 0 THEN anchor := least(anchor, ${getCostField('charged_in')}); END IF;
    END IF;
  END IF;
  spent := spent + units;
  IF used + units <= 0 THEN
    IF linger = 0 THEN ${FORGET} CONTINUE; END IF;
    used := 0;
    ${restartBucket(bucket, rule, 'now')}
  END IF;`

/**
 * A refusal still saves a bucket that starts refilling or adopts a faster rule. Otherwise the loop continues with the
 * next charge.
 */
const SKIP_IF_UNCHANGED = `CONTINUE WHEN linger = 0 AND NOT is_new_rule;
  IF state <> '' THEN
    ${READ_STORED_RULE}
    ${readBucket(before)}
    IF NOT is_new_rule THEN
      ${getExpiryTime(before, stored)}
      CONTINUE WHEN now < expiry;
    ELSIF room < 0 AND is_refilling THEN
      affordable := greatest(0, capacity - ${getCostField('need')});
      ${getTimeAtUsage('due', bucket, rule, 'affordable')}
      affordable := floor(${convertUnits('affordable', rule, stored)});
      ${getTimeAtUsage('due_before', before, stored, 'affordable')}
      CONTINUE WHEN due_before <= due;
    END IF;
  END IF;`

/**
 * Runs the step at `code[step]`, and moves `step` past it. A step of several charges goes through them twice: first
 * only to learn whether they all fit, and how many times.
 */
export const RUN_STEP: string = `kind := code[step];
  times := code[step + 1];
  charges := code[step + 2];
  step := step + 3 + 2 * charges;
  CONTINUE WHEN kind = ${KINDS.peek};
  allowed := true;
  all_fit := true;
  <<passes>> FOR passes_left IN REVERSE least(charges, 2) .. 1 LOOP
    FOR charge IN step - 2 * charges .. step - 1 BY 2 LOOP
      place := code[charge + 1];
      IF kind = ${KINDS.reset} THEN ${FORGET} CONTINUE; END IF;
      state := states[place];
      EXIT passes WHEN state = '${FOREIGN}';
      ${READ_PRICE}
      ${CHECK}
      IF room < 0 AND kind = ${KINDS.take} THEN
        all_fit := false;
        allowed := allowed AND ${getCostField('shadow')} > 0;
      ELSIF times > 1 AND cost > 0 THEN
        times := least(times, 1 + floor(room / cost));
      END IF;
      CONTINUE WHEN passes_left > 1;
      IF all_fit OR (allowed AND ${getCostField('shadow')} = 0) THEN ${SPEND} ELSE ${SKIP_IF_UNCHANGED} END IF;
      ${writeState(rule, 'head', FADING_OR_WRITE_TIME)}
    END LOOP;
  END LOOP;`
