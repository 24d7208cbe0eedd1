import { ONCE_MEMORY, RECEIPT_LIFETIME, STATE_PATTERN } from '@spillway/core/driver'
import { CLOCK } from './sql.js'
import { DECIDE_VARIABLES, FOLLOW_CLOCK, RUN_STEP } from './sql-decide.js'
import { FOREIGN, LATE, RECEIPT_MISMATCH } from './wire.js'

/** `wire.ts` writes their values, and reads the `reply`. */
export const PARAMETERS = [
  ['ids', 'uuid[]'],
  ['deadlines', 'int8[]'],
  ['sequences', 'int8[]'],
  ['prices', 'float8[]'],
  ['code', 'int4[]'],
  ['lock_timeout_ms', 'text'],
] as const

/** Most of a match's cost is in starting it, so many rows are first checked as one text, without the receipts. */
const CHECK_ALL_STATES = `IF cardinality(ids) > 4 THEN
    seen := states;
    FOR receipt_index IN 3 .. cardinality(sequences) BY 3 LOOP
      IF sequences[receipt_index] > 0 THEN seen[sequences[receipt_index]] := ''; END IF;
    END LOOP;
    all_buckets := strpos(array_to_string(seen, ''), ',') = 0
      AND (array_to_string(seen, ',') || ',') COLLATE "C" ~ '^(?:(?:${STATE_PATTERN})?,)*$';
  END IF;`

/** Runs the batch at `code[batch]`, and sets its `answer`. */
const RUN_BATCH = `seen := ARRAY[now::int8::text];
  step := batch + 3 + code[batch + 1];
  FOREACH place IN ARRAY code[batch + 3 : step - 1] LOOP
    state := states[place];
    IF state <> '' AND (all_buckets OR state ~ '^${STATE_PATTERN}$') THEN
      ${FOLLOW_CLOCK}
    ELSIF state <> '' THEN
      state := '${FOREIGN}';
      states[place] := state;
    END IF;
    seen := array_append(seen, state);
  END LOOP;
  answer := array_to_string(seen, ',');
  WHILE step < next_batch LOOP ${RUN_STEP} END LOOP;`

/**
 * Sets `states`. Every process locks in the order of the ids, so none can deadlock. Reading a row is the cheaper lock,
 * but an absent one has to be inserted, empty, before any later one is locked: so the cursor stops there. One row
 * is spared the cursor's cost. With no ids the insert runs too, and fails on a server that cannot write.
 */
function lockRows(table: string): string {
  return `DECLARE
    spillway_rows CURSOR FOR
      SELECT (SELECT bucket.state FROM ${table} AS bucket WHERE id = wanted FOR UPDATE) FROM unnest(ids) AS wanted;
  BEGIN
    IF cardinality(ids) = 1 THEN
      SELECT bucket.state, ARRAY[bucket.state] INTO state, states FROM ${table} AS bucket WHERE id = ids[1] FOR UPDATE;
    ELSE
      FOR locked IN spillway_rows LOOP
        state := locked.state;
        EXIT WHEN state IS NULL;
        states := array_append(states, state);
      END LOOP;
    END IF;
    IF state IS NULL THEN
      WITH rest AS (
        INSERT INTO ${table} AS bucket (id, state, expires_at) SELECT unnest(ids[coalesce(cardinality(states), 0) + 1 :]), '', 0
        ON CONFLICT (id) DO UPDATE SET expires_at = bucket.expires_at RETURNING bucket.state
      )
      SELECT states || ARRAY(SELECT rest.state FROM rest) INTO states;
    END IF;
  END;`
}

/**
 * Saves the changed rows, which are those with an expiry. A binary search finds each row's index, which avoids a join
 * that the planner could misjudge.
 */
function saveRows(table: string): string {
  const place = 'width_bucket(id, ids)'
  return `IF 0 <= ANY (expiries) THEN
    UPDATE ${table} SET state = states[${place}], expires_at = expiries[${place}]
    WHERE id = ANY (ids) AND expiries[${place}] > 0;
  ELSE
    -- Nothing has changed, so the commit need not wait for the disk.
    ignored := set_config('synchronous_commit', 'off', true);
  END IF;
  IF '' = ANY (states) THEN DELETE FROM ${table} WHERE id = ANY (ids) AND states[${place}] = ''; END IF;`
}

/** A PL/pgSQL block that locks the rows, reads the clock, runs the batches in order, and saves. */
export function createScript(table: string): string {
  const script = `DECLARE
    states text[]; expiries int8[] := array_fill(NULL::int8, ARRAY[cardinality(ids)]);
    now float8; deadline int8; batch int := 1; next_batch int; step int; receipt int; place int;
    state text COLLATE "C"; seen text[]; answer text; answers text[]; ignored text; all_buckets bool := false;
    sequence_index int := 1; stored_sequence int8;
    ${DECIDE_VARIABLES}
  BEGIN
    ignored := set_config('lock_timeout', lock_timeout_ms, true);
    ${lockRows(table)}
    now := ${CLOCK};
    ${CHECK_ALL_STATES}

    FOREACH deadline IN ARRAY deadlines LOOP
      receipt := code[batch];
      next_batch := batch + 3 + code[batch + 1] + code[batch + 2];
      stored_sequence := CASE WHEN sequences[sequence_index] IS NOT NULL
        THEN ('0' || split_part(states[receipt], ':', 1))::int8 END;
      IF stored_sequence = sequences[sequence_index] THEN
        answer := split_part(states[receipt], ':', 2);
      ELSIF stored_sequence <> sequences[sequence_index + 1] THEN
        answer := concat(now::int8, ',${RECEIPT_MISMATCH},', stored_sequence);
      ELSIF stored_sequence IS NULL AND states[receipt] <> '' THEN
        answer := states[receipt];
      ELSIF now > deadline THEN
        answer := now::int8::text || ',${LATE}';
      ELSE
        ${RUN_BATCH}
        IF stored_sequence IS NOT NULL THEN
          states[receipt] := concat(sequences[sequence_index], ':', answer);
          expiries[receipt] := now + ${RECEIPT_LIFETIME};
        ELSIF receipt > 0 THEN
          states[receipt] := answer;
          expiries[receipt] := deadline + ${ONCE_MEMORY};
        END IF;
      END IF;
      sequence_index := sequence_index + 3;
      answers := array_append(answers, answer);
      batch := next_batch;
    END LOOP;
    reply := array_to_string(answers, chr(10));
    ${saveRows(table)}
  END`
  return script.replace(/^ +/gm, '')
}
