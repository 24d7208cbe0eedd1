// Core's bucket arithmetic in PL/pgSQL, also on doubles. It must fit in one SQL function, so each function here returns
// the text of an expression, or of statements that assign to `result`.

/** Each of these holds the names of the variables that stand for the fields. */
export type RuleNames = Record<'refill' | 'unit' | 'gain' | 'period' | 'linger', string>
export type BucketNames = Record<'spent' | 'fading' | 'anchor', string>

const CONTINUOUS = toFloatLiteral(0)
const STEPPED_UTC = toFloatLiteral(2)
const SLIDING = toFloatLiteral(3)
const MAX_SAFE = toFloatLiteral(Number.MAX_SAFE_INTEGER)
const MAX_IDLE = toFloatLiteral(3653 * 86_400e6)

/** The temporary variables that these statements assign. */
export const SCRATCH: readonly string[] = [
  ...['whole', 'remainder', 'periods', 'part', 'elapsed', 'moment', 'expiry', 'first_start', 'period_start'],
  ...['earned', 'unpaid', 'lacking', 'still_fading'],
]

function toFloatLiteral(value: number): string {
  return `${value}::float8`
}

/** ⌊(a × b + addend) ÷ divisor⌋, where `addend` is what rounds it up. Past 2^53 it takes `numeric`. */
function mulDiv(result: string, round: 'floor' | 'ceil', a: string, b: string, divisor: string): string {
  const addend = round === 'ceil' ? `${divisor} - 1` : '0'
  return `IF (${a}) * (${b}) <= ${MAX_SAFE} THEN
    ${result} := ${round}((${a}) * (${b}) / (${divisor}));
  ELSE
    whole := floor((${a}) / (${divisor}));
    remainder := (${a}) - whole * (${divisor});
    IF remainder * (${b}) + (${addend}) <= ${MAX_SAFE} THEN
      ${result} := whole * (${b}) + floor((remainder * (${b}) + (${addend})) / (${divisor}));
    ELSE
      ${result} := whole * (${b})
        + div(remainder::int8::numeric * (${b})::int8 + (${addend})::int8, (${divisor})::int8)::float8;
    END IF;
  END IF;`
}

export function convertUnits(units: string, from: RuleNames, to: RuleNames): string {
  return `CASE WHEN ${from.unit} <= ${to.unit} THEN (${units}) * (${to.unit} / ${from.unit})
    ELSE (${units}) / (${from.unit} / ${to.unit}) END`
}

export function hasSamePeriods(a: RuleNames, b: RuleNames): string {
  return `(${a.period} = ${b.period} AND ${a.unit} = ${b.unit} AND ${a.refill} = ${b.refill})`
}

function getUtcStepStart(time: string, { period }: RuleNames): string {
  return `floor((${time}) / ${period}) * ${period}`
}

function getSpentAfter({ spent }: BucketNames, { gain }: RuleNames, periods: string): string {
  return `greatest(0, ${spent} - (${periods}) * ${gain})`
}

function getFadingAfter(bucket: BucketNames, rule: RuleNames): string {
  return `CASE WHEN periods = 0 THEN ${bucket.fading} ELSE least(${rule.gain}, ${getSpentAfter(bucket, rule, 'periods - 1')}) END`
}

/** Also sets `elapsed`. */
export function getUsedUnitsAt(result: string, bucket: BucketNames, rule: RuleNames): string {
  return `elapsed := greatest(0, now - ${bucket.anchor});
  IF ${rule.refill} = ${CONTINUOUS} THEN
    ${mulDiv('part', 'floor', 'elapsed', rule.gain, rule.period)}
    ${result} := greatest(0, ${bucket.spent} - part);
  ELSE
    periods := floor(elapsed / ${rule.period});
    ${result} := ${getSpentAfter(bucket, rule, 'periods')};
    IF ${rule.refill} = ${SLIDING} THEN
      part := ${getFadingAfter(bucket, rule)};
      ${mulDiv('part', 'ceil', 'part', `(periods + 1) * ${rule.period} - elapsed`, rule.period)}
      ${result} := ${result} + part;
    END IF;
  END IF;`
}

/** For a `target` of 0 or more. */
export function getTimeAtUsage(result: string, bucket: BucketNames, rule: RuleNames, target: string): string {
  const { spent, fading, anchor } = bucket
  const { refill, gain, period } = rule
  return `IF ${spent} <= ${target} AND (${refill} <> ${SLIDING} OR ${spent} + ${fading} <= ${target}) THEN
    ${result} := '-Infinity';
  ELSIF ${gain} = 0 AND ${spent} > ${target} THEN
    ${result} := 'Infinity';
  ELSIF ${refill} = ${CONTINUOUS} THEN
    ${mulDiv('part', 'ceil', `${spent} - ${target}`, period, gain)}
    ${result} := ${anchor} + part;
  ELSIF ${refill} <> ${SLIDING} THEN
    ${result} := ${anchor} + ceil((${spent} - ${target}) / ${gain}) * ${period};
  ELSE
    periods := CASE WHEN ${spent} <= ${target} THEN 0 ELSE ceil((${spent} - ${target}) / ${gain}) END;
    part := ${getFadingAfter(bucket, rule)};
    ${mulDiv('part', 'floor', `${target} - ${getSpentAfter(bucket, rule, 'periods')}`, period, 'part')}
    ${result} := ${anchor} + (periods + 1) * ${period} - part;
  END IF;`
}

/** Sets `expiry`. */
export function getExpiryTime(bucket: BucketNames, rule: RuleNames): string {
  return `${getTimeAtUsage('expiry', bucket, rule, toFloatLiteral(0))}
  expiry := least(greatest(${bucket.anchor}, expiry) + ${rule.linger}, ${bucket.anchor} + ${rule.period} + ${MAX_IDLE});`
}

/** Starts a first period at `time`, lacking `used`. */
export function restartBucket({ spent, fading, anchor }: BucketNames, rule: RuleNames, time: string): string {
  return `${spent} := used;
  ${fading} := 0;
  ${anchor} := CASE WHEN ${rule.refill} = ${STEPPED_UTC} THEN ${getUtcStepStart(time, rule)} ELSE ${time} END;`
}

/**
 * For a bucket that lacks `used` under `from`, as `getUsedUnitsAt` has found. Puts it under `to`, and updates `used`. It needs
 * `is_new_rule`.
 */
export function refillBucket(
  bucket: BucketNames,
  from: RuleNames,
  to: RuleNames,
  usedWhenNew: string,
): string {
  const { spent, fading, anchor } = bucket
  return `<<refill>> BEGIN
    IF used = 0 OR elapsed > ${MAX_IDLE} THEN
      IF used = 0 AND ${from.linger} = 0 THEN expiry := now; ELSE ${getExpiryTime(bucket, from)} END IF;
      IF used = 0 OR now >= expiry THEN
        used := CASE WHEN now >= expiry THEN ${usedWhenNew} ELSE 0 END;
        ${restartBucket(bucket, to, `greatest(now, ${anchor})`)}
        EXIT refill;
      END IF;
    END IF;
    IF elapsed >= ${from.period} THEN
      periods := floor(elapsed / ${from.period});
      ${anchor} := ${anchor} + periods * ${from.period};
      IF ${from.refill} = ${SLIDING} THEN ${fading} := ${getFadingAfter(bucket, from)}; END IF;
      ${spent} := ${getSpentAfter(bucket, from, 'periods')};
    END IF;
    ${from === to ? '' : changeConfig(bucket, from, to)}
  END;`
}

function changeConfig(bucket: BucketNames, from: RuleNames, to: RuleNames): string {
  return `moment := greatest(now, ${bucket.anchor});
  IF NOT is_new_rule OR (${to.refill} <> ${CONTINUOUS} AND ${hasSamePeriods(from, to)}) THEN
    NULL;
  ELSIF ${from.refill} <> ${CONTINUOUS} THEN
    ${convertPeriodicBucket(bucket, from, to)}
  ELSIF ${to.refill} = ${CONTINUOUS} AND ${from.unit} = ${to.unit} AND ${from.gain} > 0 AND ${to.gain} > 0 THEN
    ${mulDiv('part', 'ceil', `${bucket.spent} - used`, from.period, from.gain)}
    part := (moment - ${bucket.anchor} - part) * ${from.gain} / ${from.period};
    ${restartBucket(bucket, to, `moment - floor(part * ${to.period} / ${to.gain})`)}
  ELSE
    used := ceil(${convertUnits('used', from, to)});
    ${restartBucket(bucket, to, 'moment')}
  END IF;`
}

function convertPeriodicBucket(bucket: BucketNames, from: RuleNames, to: RuleNames): string {
  const { spent, fading, anchor } = bucket
  const convert = (units: string): string => `ceil(${convertUnits(units, from, to)})`
  const earnedIn = (time: string): string => `${mulDiv('earned', 'floor', time, to.gain, to.period)}
    ${mulDiv('part', 'floor', time, from.gain, from.period)}
    earned := least(earned, floor(${convertUnits('part', from, to)}));`
  const rest = `period_start + ${to.period} - moment`
  return `first_start := CASE WHEN ${from.refill} <> ${STEPPED_UTC} THEN ${anchor}
    WHEN ${fading} > 0 THEN least(moment, ${anchor} + ${fading}) ELSE moment END;
  IF ${to.refill} = ${STEPPED_UTC} THEN first_start := ${getUtcStepStart('first_start', to)}; END IF;
  period_start := CASE WHEN ${to.refill} = ${CONTINUOUS} THEN moment
    ELSE moment - ((moment - first_start)::int8 % ${to.period}::int8) END;
  unpaid := CASE WHEN ${from.refill} = ${SLIDING} THEN ${convert(fading)} ELSE 0 END;
  IF unpaid > 0 AND ${to.period} < ${from.period} THEN
    ${earnedIn(from.period)}
    unpaid := greatest(0, unpaid - earned);
  END IF;
  ${earnedIn('period_start - first_start')}
  lacking := least(${convert('used')}, ${convert(spent)} + unpaid - earned);
  still_fading := least(lacking, ${convert('used')} - ${convert(spent)});
  used := greatest(0, lacking);
  ${restartBucket(bucket, to, 'CASE WHEN lacking > 0 THEN period_start ELSE moment END')}
  IF lacking > 0 AND ${to.refill} = ${STEPPED_UTC} THEN
    ${fading} := greatest(1, moment - period_start);
  ELSIF lacking > 0 AND ${to.refill} = ${SLIDING} THEN
    ${mulDiv('part', 'floor', 'still_fading', to.period, rest)}
    ${fading} := least(${to.gain}, part);
    ${mulDiv('part', 'ceil', fading, rest, to.period)}
    ${spent} := ${spent} - part;
  END IF;`
}

/** For a bucket whose anchor is ahead of the clock. */
export function followClock({ anchor }: BucketNames, rule: RuleNames): string {
  return `${anchor} := CASE WHEN ${rule.refill} <> ${STEPPED_UTC} THEN now
    WHEN ${anchor} - now <= ${rule.period} THEN ${anchor} ELSE ${getUtcStepStart('now', rule)} END;`
}
