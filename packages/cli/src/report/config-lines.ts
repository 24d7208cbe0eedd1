// Formats a config's limits for display.
import { inspect } from 'node:util'
import { escapeControls } from '../escape.js'
import type { Limits } from '../replay/limits.js'

/** A line for each limit, and one for the options beside `limits`. */
export function formatConfigLines({ limits, ...top }: Limits): string[] {
  if (limits === undefined) return [formatLine(top.name ?? 'default', top)]
  const lines = limits.map((limit) => formatLine(limit.name, limit))
  return listSettings(top) === '' ? lines : [...lines, formatLine('for all', top)]
}

function formatLine(label: string, options: object): string {
  return escapeControls(`${label}: ${listSettings(options)}`)
}

function listSettings(options: object): string {
  return Object.entries(options)
    .filter(([name, value]) => name !== 'name' && value !== undefined)
    .map(([name, value]) => `${name} ${formatValue(value)}`)
    .join(', ')
}

function formatValue(value: unknown): string {
  if (typeof value === 'function') return 'by a function'
  return typeof value === 'string' ? value : inspect(value, { breakLength: Infinity })
}
