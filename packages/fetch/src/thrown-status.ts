interface Thrown {
  readonly status?: unknown
  readonly getResponse?: unknown
  readonly location?: unknown
  readonly body?: unknown
  readonly type?: unknown
  readonly init?: { readonly status?: unknown } | null
}

/**
 * The status that the host sends for a value that a handler threw. A `status` property alone is not enough: an API
 * client's error has the upstream's status there, and the host answers it with 500.
 */
export function getThrownStatus(thrown: unknown): number {
  const status = typeof thrown === 'object' && thrown !== null ? getDeclaredStatus(thrown) : undefined
  return typeof status === 'number' && status >= 200 && status <= 599 ? status : 500
}

function getDeclaredStatus(thrown: Thrown): unknown {
  // Hono's HTTPException.
  if (typeof thrown.getResponse === 'function') return thrown.status
  // React Router's data().
  if (thrown.type === 'DataWithResponseInit') return thrown.init?.status
  // SvelteKit's redirect() and error().
  if (!(thrown instanceof Error) && (thrown.location ?? thrown.body) !== undefined) return thrown.status
  return undefined
}
