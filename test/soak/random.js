/** A seeded generator, from a Weyl sequence and an integer hash. */
export function seeded(seed) {
  let state = seed | 0
  function fraction() {
    state = (state + 0x9e3779b9) | 0
    let bits = Math.imul(state ^ (state >>> 16), 0x21f0aaad)
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97)
    return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32
  }
  return {
    chance: (probability) => fraction() < probability,
    between: (low, high) => low + fraction() * (high - low),
    pick: (choices) => choices[Math.floor(fraction() * choices.length)],
  }
}
