/** Between the items of a list, the ends of a range, or an address and its mask. */
const SEPARATORS = /[\s,;/\u2013\u2014-]+|\.{2,}/

const ADDRESS_PATTERNS = [
  // IPv4, with any number of octets or wildcards, and perhaps a port.
  /^\d{1,3}(?:\.(?:\d{1,3}|[*x]))+\.?(?::\d+)?$/i,
  /^\d+(?:\.\d+){3}$/,
  // IPv6, compressed or in full.
  /^(?=.*::)[\da-f:.*]+$/i,
  /^(?:[\da-f]{1,4}:){7}[\da-f]{1,4}$/i,
  // The first groups of a global or local IPv6 address. Two decimal groups, such as '2001:42', are more likely a key.
  /^(?!\d+:\d+$)(?:[23][\da-f]|f[c-e])[\da-f]{2}(?::(?:[\da-f]{1,4}|\*))+:?$/i,
]

/** A prefix length, the last octet of a range, or a conjunction. */
const CONTINUATION = /^(?:\d*|to|and)$/i

const resemblesAddress = (token: string): boolean => ADDRESS_PATTERNS.some((pattern) => pattern.test(token))

/** Whether `text` was meant as an address, a prefix, a range or a list of these, valid or not. */
export function resemblesAddresses(text: string): boolean {
  const [first = '', ...rest] = text.split(SEPARATORS)
  return resemblesAddress(first) && rest.every((token) => resemblesAddress(token) || CONTINUATION.test(token))
}
