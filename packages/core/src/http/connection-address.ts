import { type Address, parseAddress } from '../keys/address.js'

const LAST_ADDRESS = Symbol('spillway.lastAddress')

interface AddressCarrier {
  [LAST_ADDRESS]?: { readonly text: string | undefined; readonly address: Address | undefined }
}

/** `parseAddress`, run once for as long as the requests of `connection` give the same `text`. */
export function parseConnectionAddress(
  connection: AddressCarrier | undefined,
  text: string | undefined,
): Address | undefined {
  if (!connection) return parseAddress(text)
  const last = connection[LAST_ADDRESS]
  if (last !== undefined && last.text === text) return last.address
  return (connection[LAST_ADDRESS] = { text, address: parseAddress(text) }).address
}
