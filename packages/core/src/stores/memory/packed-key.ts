// A key as a hash segment stores it: bytes, padded to whole words. Keys are kept off the heap, because the collector
// would stop for tens of milliseconds to move a flood of strings.
import { getRandomValues } from 'node:crypto'

/** Longer keys are hashed before they reach a store. */
const MAX_LENGTH = 256
/** Fills up the last word of every key, and occurs nowhere else. */
const PADDING = 0xff
const PADDED = new Int32Array(Uint8Array.of(0, 0, 0, PADDING).buffer)[0]!

/** The key that `packKey` was last given. One buffer serves all, since a new one would cost more than a decision. */
export const packed: Int32Array = new Int32Array(MAX_LENGTH)
const bytes = new Uint8Array(packed.buffer)
/** Secret, so that nobody can choose keys that collide. */
const weights = getRandomValues(new Int32Array(MAX_LENGTH))

/** Writes the key into `packed`, and returns its hash: a weighted sum of every character, stirred. */
export function packKey(key: string): number {
  if (key.length > MAX_LENGTH) throw new RangeError(`A stored key has at most ${MAX_LENGTH} characters.`)
  let size = 0
  let sum = 0
  for (let index = 0; index < key.length; index++) {
    const code = key.charCodeAt(index)
    sum = (sum + Math.imul(code + 1, weights[index]!)) | 0
    if (code < 0x80) bytes[size++] = code
    else for (let shift = 0; shift < 16; shift += 6) bytes[size++] = 0x80 | ((code >> shift) & 0x3f)
  }
  do bytes[size++] = PADDING
  while (size % 4 !== 0)
  const stirred = Math.imul(sum ^ (sum >>> 16), 0x2c1b3c6d)
  return stirred ^ (stirred >>> 15)
}

export function isPackedKey(text: Int32Array, start: number): boolean {
  for (let index = 0; text[start + index] === packed[index]; index++) if (isLast(packed[index]!)) return true
  return false
}

/** In words. */
export function getKeyWordCount(text: Int32Array, start: number): number {
  let end = start
  while (!isLast(text[end++]!));
  return end - start
}

/** Returns the position after the copy. */
export function copyKey(from: Int32Array, start: number, to: Int32Array, position: number): number {
  while (!isLast((to[position++] = from[start++]!)));
  return position
}

function isLast(word: number): boolean {
  return (word & PADDED) === PADDED
}
