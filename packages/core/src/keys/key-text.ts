// How keys are encoded in a store. Keys that Spillway makes start with a mark, and a user's key that starts
// with it gets a second one, so no text can pose as a digest or as another client's address.
import { hash } from 'node:crypto'

const MARK = '~'
const MARK_CODE = MARK.charCodeAt(0)
const MAX_BYTES = 128
const MAX_BYTES_PER_CHARACTER = 3

export function toPlainKey(text: string): string {
  if (text.length > MAX_BYTES / MAX_BYTES_PER_CHARACTER && Buffer.byteLength(text) > MAX_BYTES) {
    return toHashedKey(text)
  }
  return text.charCodeAt(0) === MARK_CODE ? MARK + text : text
}

/** 132 bits of SHA-256. UTF-8 would merge lone surrogates, so those go as UTF-16, after bytes that UTF-8 never has. */
export function toHashedKey(text: string): string {
  const data = text.isWellFormed() ? text : Buffer.from(`\uffff${text}`, 'utf16le')
  return `${MARK}sha:${hash('sha256', data, 'base64url').slice(0, 22)}`
}

/** For a request that lacks its key, and perhaps an address too. */
export function toFallbackKey(addressKey: string | undefined): string {
  return `${MARK}ip:${addressKey ?? 'none'}`
}

export function toCombinedKey(parts: readonly string[]): string {
  return toPlainKey(JSON.stringify(parts))
}

export function isHashedKey(text: string): boolean {
  return /^~sha:[\w-]{22}$/.test(text)
}

export function isFallbackKey(text: string): boolean {
  return /^~ip:(?:none|[\da-f.:/]{4,43})$/.test(text)
}

export function isEscapedKey(text: string): boolean {
  return text.startsWith(MARK + MARK) && Buffer.byteLength(text) <= MAX_BYTES + MARK.length
}

export function isNetworkKey(text: string): boolean {
  return /^[\da-f]{0,4}(?::[\da-f]{0,4}){2,7}\/\d{1,3}$/.test(text)
}

export function isCombinedKey(text: string, partCount: number): boolean {
  if (Buffer.byteLength(text) > MAX_BYTES || !text.startsWith('["')) return false
  const parts = text.match(/"(?:[^"\\]|\\.)*"/g) ?? []
  return parts.length === partCount && text === `[${parts.join(',')}]`
}

/** A key without the mark of a request that fell back to its address. */
export function withoutFallbackMark(text: string): string {
  return isFallbackKey(text) ? text.slice(toFallbackKey('').length) : text
}
