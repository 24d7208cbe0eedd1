// A route's answer names its caller, its URL and the request that caused it, so a stray one shows.

const FILLING = `${'.'.repeat(600)}end`

/** Each of the three is alone in telling some callers apart: the key, a header and the address. */
export const callerOf = (headers) =>
  `${headers['x-account']}/${headers.authorization}/${headers['x-forwarded-for']}`

export const writePage = ({ caller, url, id }) => `${caller} ${url} ${id} ${FILLING}`

export function readPage(text) {
  const [caller, url, id, filling] = text.split(' ')
  return { caller, url, id: Number(id), isWhole: filling === FILLING }
}
