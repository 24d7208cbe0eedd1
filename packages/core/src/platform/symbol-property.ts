/** Reads an own property of `target` by its symbol's description. */
export function readSymbolProperty(target: object, description: string): unknown {
  const symbol = Object.getOwnPropertySymbols(target).find((each) => each.description === description)
  return symbol && Reflect.get(target, symbol)
}
