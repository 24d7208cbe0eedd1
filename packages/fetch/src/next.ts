// What Next.js needs from a wrapper of its route handlers. Nothing here imports it.

const REDIRECT_DIGEST = /^NEXT_REDIRECT;(?:replace|push);(?<location>.+);(?<status>30[378]);$/s
const HTTP_ERROR_DIGEST = /^NEXT_HTTP_ERROR_FALLBACK;(?<status>40[134])$/

/**
 * Next.js prerenders a route that reads nothing from its request, and then serves it without running the limiter.
 * During a prerender this read throws, which marks the route as dynamic. Call it before anything is charged.
 */
export function preventPrerender(request: Request): void {
  // eslint-disable-next-line @typescript-eslint/no-meaningless-void-operator -- The getter has the side effect.
  void request.url
}

/**
 * The response that Next.js would send for an error of `redirect()`, `notFound()` and the like, or undefined for any
 * other value. Such an error cannot carry headers, so the limiter returns this response in its place.
 */
export function toNavigationResponse(thrown: unknown, request: Request): Response | undefined {
  const digest = (thrown as { digest?: unknown } | null | undefined)?.digest
  if (typeof digest !== 'string') return undefined
  const { status, location } = (REDIRECT_DIGEST.exec(digest) ?? HTTP_ERROR_DIGEST.exec(digest))?.groups ?? {}
  if (status === undefined) return undefined
  if (location === undefined) return new Response(null, { status: Number(status) })
  return new Response(null, {
    status: isPossibleAction(request) ? 303 : Number(status),
    headers: { location },
  })
}

/** Next.js redirects a form submission or a Server Action with 303, so that the browser does not repeat the POST. */
function isPossibleAction({ method, headers }: Request): boolean {
  if (method !== 'POST') return false
  const contentType = headers.get('content-type') ?? ''
  return (
    contentType === 'application/x-www-form-urlencoded' ||
    contentType.startsWith('multipart/form-data') ||
    headers.has('next-action')
  )
}
