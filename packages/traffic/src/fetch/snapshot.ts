/** `fetch` reads its options when it is called. A call that waits must too, as callers reuse and change them. */
export function copyRequestInit(init: RequestInit | null | undefined): RequestInit | undefined {
  if (init === undefined || init === null) return undefined
  const copy: RequestInit = {}
  // A Request may serve as the options, and a spread would miss its fields, which are inherited.
  for (const name in init) Reflect.set(copy, name, Reflect.get(init, name))
  if (init.headers !== undefined) copy.headers = new Headers(init.headers)
  if (init.body !== undefined) copy.body = copyBody(init.body)
  return copy
}

function copyBody(body: RequestInit['body']): RequestInit['body'] {
  if (body instanceof URLSearchParams) return new URLSearchParams(body)
  if (body instanceof ArrayBuffer) return body.slice(0)
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice()
  if (!(body instanceof FormData)) return body
  const form = new FormData()
  for (const [name, value] of body) form.append(name, value)
  return form
}
