import { type DashboardCommand, COMMAND_HEADER } from '../src/dashboard/protocol.js'

const TIMEOUT_MS = 15_000

/** Rejects with a message for the operator. */
export async function ask<Answer>(question: DashboardCommand): Promise<Answer> {
  const headers = { [COMMAND_HEADER]: encodeURIComponent(JSON.stringify(question)) }
  const init = {
    method: 'POST',
    headers,
    redirect: 'manual',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  } as const
  const response = await fetch(location.href, init).catch(() => {
    throw new Error('The server does not answer.')
  })
  if (response.type === 'opaqueredirect') throw new Error('You may have been signed out. Reload the page.')
  const body = (await response.json().catch(() => undefined)) as { error?: unknown } | undefined
  if (response.ok && body !== undefined) return body as Answer
  throw new Error(
    typeof body?.error === 'string' ? body.error : `The server answered with status ${response.status}.`,
  )
}
