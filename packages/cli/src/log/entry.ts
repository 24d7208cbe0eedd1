/** A line whose fields have names: a JSON object, or a row under a W3C heading. */
export type Entry = Record<string, unknown>

export type Field = (entry: Entry) => string | undefined

export function getValueAt(entry: Entry, path: readonly string[]): unknown {
  return path.reduce<unknown>((parent, name) => (parent as Entry | null | undefined)?.[name], entry)
}

/**
 * Reads the first of `names` that has a value. A dash counts as missing. Caddy logs each header as an array of values.
 */
export function createField(names: readonly string[]): Field {
  const candidates = names.map((name) => ({ name, path: name.split('.') }))
  return (entry) => {
    for (const { name, path } of candidates) {
      const found = entry[name] ?? (path.length > 1 ? getValueAt(entry, path) : undefined)
      if (found === undefined) continue
      const text = Array.isArray(found) ? found.map(toText).join(', ') : toText(found)
      if (text !== '' && text !== '-') return text
    }
    return undefined
  }
}

function toText(value: unknown): string {
  return typeof value === 'string' || typeof value === 'number' ? String(value).trim() : ''
}
