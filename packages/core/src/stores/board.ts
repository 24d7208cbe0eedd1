// A board is a named set of text fields that a store keeps beside its buckets: operators' rules, or recent traffic.

/** The field by which a reader knows that a board has not changed. */
export const VERSION_FIELD = 'version'

/** One atomic step: read the board, then change it. Times are the server's, in epoch milliseconds. */
export interface BoardCall {
  /** Letters, digits and `_.-%;/?`. */
  readonly name: string
  /** If this is its `version` field, the fields are not sent back. A missing field is `''`. */
  readonly knownVersion: string | undefined
  /** Null deletes a field. Names are letters, digits and `-`, and none comes twice. No value is empty or has a line break. */
  readonly changes: readonly (readonly [field: string, value: string | null])[]
  /** If set, the changes are made only if the version is `knownVersion`. */
  readonly isConditional?: boolean | undefined
  /** If set, only these fields are sent back. There are at most 257. */
  readonly only?: readonly string[] | undefined
  /** From when the fields that are written may be forgotten. Undefined for never. */
  readonly expiresAt: number | undefined
  /** Once the server's clock has passed it, nothing is changed. */
  readonly notAfter: number
}

export interface BoardReply {
  readonly now: number
  /** Set by a driver that honours `isConditional` and `only`. With any other, each change makes a process read all rules. */
  readonly isSelective?: boolean | undefined
  /** As they were before the changes. Undefined if the version was the known one. */
  readonly fields: readonly (readonly [field: string, value: string])[] | undefined
}

/** Whether to make the call's changes. `isKnown` says that the board's version is `knownVersion`. */
export function shouldWrite(
  { changes, notAfter, isConditional }: BoardCall,
  isKnown: boolean,
  now: number,
): boolean {
  return changes.length > 0 && now <= notAfter && (isKnown || isConditional !== true)
}

/** The fields among `names` that have a value. */
export function selectFields(
  names: readonly string[],
  getValue: (field: string) => string | undefined,
): [string, string][] {
  return names.flatMap((field): [string, string][] => {
    const value = getValue(field)
    return value === undefined ? [] : [[field, value]]
  })
}

/** Boards in this process's memory. */
export class Boards {
  private readonly byName = new Map<string, { fields: Map<string, string>; expiresAt: number }>()

  run(call: BoardCall, now: number): BoardReply {
    const { name, knownVersion, changes, expiresAt = Infinity, only } = call
    for (const [other, board] of this.byName) if (board.expiresAt < now) this.byName.delete(other)
    const fields = this.byName.get(name)?.fields ?? new Map<string, string>()
    const isKnown = (fields.get(VERSION_FIELD) ?? '') === knownVersion
    const before = isKnown ? undefined : only ? selectFields(only, (field) => fields.get(field)) : [...fields]
    if (shouldWrite(call, isKnown, now)) {
      for (const [field, value] of changes) {
        if (value === null) fields.delete(field)
        else fields.set(field, value)
      }
      this.byName.set(name, { fields, expiresAt })
    }
    return { now, isSelective: true, fields: before }
  }
}
