// Division of a product of whole numbers ≥ 0. Exact whenever the result is below 2^53, even if the product is not.

export function floorMulDiv(a: number, b: number, divisor: number): number {
  const product = a * b
  return product <= Number.MAX_SAFE_INTEGER ? Math.floor(product / divisor) : largeMulDiv(a, b, divisor, 0)
}

export function ceilMulDiv(a: number, b: number, divisor: number): number {
  const product = a * b
  return product <= Number.MAX_SAFE_INTEGER
    ? Math.ceil(product / divisor)
    : largeMulDiv(a, b, divisor, divisor - 1)
}

/** ⌊(a × b + addend) ÷ divisor⌋. Taking whole divisors out of `a` first nearly always avoids BigInt. */
function largeMulDiv(a: number, b: number, divisor: number, addend: number): number {
  const whole = Math.floor(a / divisor)
  const rest = a - whole * divisor
  if (rest * b + addend <= Number.MAX_SAFE_INTEGER)
    return whole * b + Math.floor((rest * b + addend) / divisor)
  return whole * b + Number((BigInt(rest) * BigInt(b) + BigInt(addend)) / BigInt(divisor))
}

export function getGreatestCommonDivisor(a: number, b: number): number {
  return b === 0 ? a : getGreatestCommonDivisor(b, a % b)
}
