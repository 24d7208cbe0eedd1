// What the drivers of frameworks without a router or a parsed request have to do themselves.

/** The fields that the suite's option functions read. */
export function fieldsOf({ url, method, headers }) {
  return { method, url, headers, query: Object.fromEntries(new URLSearchParams(url.split('?')[1])) }
}

export function routeFor(routes, { method, url }) {
  const path = URL.parse(url, 'http://localhost')?.pathname ?? ''
  return routes.find(
    (route) =>
      route.method === (method === 'HEAD' ? 'GET' : method) &&
      new URLPattern({ pathname: `${route.prefix}${route.path}{/}?` }, { ignoreCase: true }).test({
        pathname: path,
      }),
  )
}

/** A route's answer as a type and a body. */
export function contentOf({ headers, body }) {
  const isText = typeof body === 'string'
  const type = isText ? 'text/plain; charset=utf-8' : 'application/json'
  return { headers: { 'content-type': type, ...headers }, body: isText ? body : JSON.stringify(body) }
}

export function responseOf(answer) {
  const { headers, body } = contentOf(answer)
  const list = Object.entries(headers).flatMap(([name, values]) =>
    [values].flat().map((value) => [name, value]),
  )
  return new Response([204, 304].includes(answer.status) ? null : body, {
    status: answer.status,
    headers: list,
  })
}
