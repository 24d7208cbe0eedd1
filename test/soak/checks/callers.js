/** Each page is whole, and was made for its caller and URL: for this very request, unless it is a replay. */
export function* checkCallers(requests) {
  for (const request of requests) {
    const { page, caller, addressee, url, id, isReplay } = request
    if (page === undefined) continue
    if (!page.isWhole) yield ['A response was incomplete', request]
    else if (
      page.caller !== caller ||
      addressee !== caller ||
      page.url !== url ||
      isReplay === (page.id === id)
    )
      yield ['A response reached the wrong caller', request]
  }
}
