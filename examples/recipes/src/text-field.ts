import type { Request } from 'express'

/** A field of the JSON body, or '' if it is absent or not text. */
export function textField(req: Request, name: string): string {
  const value = (req.body as Record<string, unknown> | undefined)?.[name]
  return typeof value === 'string' ? value : ''
}
