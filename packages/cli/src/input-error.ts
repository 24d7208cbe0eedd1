/** An error in the user's input. The command prints its message without a stack trace. */
export class InputError extends Error {
  override readonly name = 'InputError'
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}
