import { invalidOption, SpillwayError } from '../options/errors.js'
import { andThen, isThenable, mapInOrder, type MaybePromise } from '../options/maybe-async.js'
import { checkOptionNames, matchChoice, readHeaderName } from '../options/option-checks.js'
import { type Address, mayHaveOtherForms, parseAddress } from './address.js'
import {
  toCombinedKey,
  toFallbackKey,
  isCombinedKey,
  isEscapedKey,
  isFallbackKey,
  isHashedKey,
  isNetworkKey,
  toPlainKey,
} from './key-text.js'
import { toSecretKey } from './secret-key.js'

/** Where the built-in kinds of key come from. `position` is the part's place in a combination. */
export interface KeySource<Subject> {
  /** The key of a limit that names none. */
  readonly defaultKey: 'ip' | ((subject: Subject) => unknown)
  address(subject: Subject, position: number): unknown
  /**
   * Where this is set, a subject without its key is counted by its address, and `addressHint` ends the error for one
   * that has no address either. Otherwise a missing key is an error.
   */
  readonly fallback?: { readonly addressHint: string }
  /** Whether the subject came from this address, by any account. Only requests have one of their own. */
  isOwnAddress?(subject: Subject, address: Address): boolean
  route(subject: Subject, position: number): unknown
  header(subject: Subject, position: number, name: string): unknown
}

export interface KeyContext<Subject> {
  readonly source: KeySource<Subject>
  readonly ipv6Subnet: number
  readonly reporter: { warnOnce(code: 'SPILLWAY_KEY_MISSING', message: string): void }
}

export interface KeyPart<Subject> {
  readonly kind: 'ip' | 'route' | 'global' | 'header' | 'function'
  /** The value as the app knows it, or a promise of it. */
  readonly read: (subject: Subject) => unknown
  /** The value as it is stored; undefined if it is missing. */
  encode(value: unknown): string | undefined
  /** The `SPILLWAY_KEY_MISSING` message, for a part whose value is missing before it has ever had one. */
  readonly missingWarning?: string
}

type KeyReader<Subject> = (subject: Subject) => MaybePromise<string>

const KEY_FORMS = "Give 'ip', 'route', 'global', { header }, a function, or an array of these."

/** A limit's `key` option. */
export class Key<Subject> {
  readonly parts: readonly KeyPart<Subject>[]
  /** The subject's key as it is stored. */
  readonly read: KeyReader<Subject>

  constructor(
    /** The option, as it was given. */
    readonly value: unknown,
    private readonly option: string,
    private readonly context: KeyContext<Subject>,
  ) {
    const values: unknown[] = Array.isArray(value) ? value : [value]
    if (values.length === 0) throw invalidOption(option, value, KEY_FORMS)
    this.parts = values.map((part, position) => this.createPart(part, position))
    const readers = this.parts.map((part, position) => this.createReader(part, position))
    this.read =
      readers.length === 1
        ? readers[0]!
        : (subject) =>
            andThen(
              mapInOrder(readers, (read) => read(subject)),
              toCombinedKey,
            )
  }

  /** Whether a subject that is a string is its own key. */
  get isSubject(): boolean {
    return this.value === this.context.source.defaultKey && this.value !== 'ip'
  }

  get isGlobal(): boolean {
    return this.parts.every((part) => part.kind === 'global')
  }

  /** Whether all clients share its buckets. */
  get isCommon(): boolean {
    return this.parts.every(({ kind }) => kind === 'global' || kind === 'route')
  }

  get ipv6Subnet(): number {
    return this.context.ipv6Subnet
  }

  /** A request always has one. Any other subject has one only as the `'ip'` part of its key. */
  createAddressReader(): ((subject: Subject) => Address | undefined) | undefined {
    const { source } = this.context
    const position = this.parts.findIndex(({ kind }) => kind === 'ip')
    if (position < 0 && source.fallback === undefined) return undefined
    return (subject) => parseAddress(source.address(subject, position))
  }

  private createReader(part: KeyPart<Subject>, position: number): KeyReader<Subject> {
    const { source, ipv6Subnet } = this.context
    let hasHadValue = false
    const encode = (value: unknown, subject: Subject): MaybePromise<string> => {
      if (isThenable(value)) return Promise.resolve(value).then((ready) => encode(ready, subject))
      const address = this.parseReturnedAddress(part, value)
      const isOwn = address !== undefined && source.isOwnAddress?.(subject, address) === true
      const text = isOwn ? this.toOwnAddressKey(address) : part.encode(value)
      if (text === undefined) return this.getFallbackKey(part, position, value, subject, hasHadValue)
      hasHadValue = true
      return text
    }
    const { read } = part
    if (part.kind === 'function' && source.fallback === undefined) {
      return (subject) => {
        const value = read(subject)
        return typeof value === 'string' && value.length > 0 ? toPlainKey(value) : encode(value, subject)
      }
    }
    if (part.kind !== 'ip') return (subject) => encode(read(subject), subject)
    return (subject) => {
      const value = source.address(subject, position)
      return parseAddress(value)?.key(ipv6Subnet) ?? encode(value, subject)
    }
  }

  /** Whether the text is a digest, an escaped key or a network of this limit, which no real subject looks like. */
  isOwnEncoding(text: unknown): boolean {
    return this.encodeReported(text)?.startsWith('[') === false
  }

  /** Every stored key that `known` may stand for: as it was reported, as a client's address, or as plain text. */
  listEncodings(known: unknown): string[] {
    const texts = [this.encodeReported(known), this.encodeKnown(known, true), this.encodeKnown(known)]
    return [...new Set(texts)].filter((text) => text !== undefined)
  }

  /** Returns the key of a decision or an event, if only Spillway's own encoding for this limit gives that form. */
  private encodeReported(text: unknown): string | undefined {
    if (typeof text !== 'string' || this.isGlobal) return undefined
    if (this.parts.length > 1)
      return isHashedKey(text) || isCombinedKey(text, this.parts.length) ? text : undefined
    const { kind } = this.parts[0]!
    if (kind === 'ip') return isNetworkKey(text) || text === toFallbackKey(undefined) ? text : undefined
    return isHashedKey(text) || isFallbackKey(text) || (kind !== 'header' && isEscapedKey(text))
      ? text
      : undefined
  }

  /** Encodes a key as the app knows it. Returns undefined if it cannot be a key of this limit. */
  encodeKnown(known: unknown, addressesAreOwn = false): string | undefined {
    const values: unknown[] = Array.isArray(known) ? known : [known]
    if (values.length !== this.parts.length && !this.isGlobal) return undefined
    const texts = this.parts.map((part, position) => {
      const value = values[position]
      const address = addressesAreOwn ? this.parseReturnedAddress(part, value) : undefined
      if (address !== undefined) return this.toOwnAddressKey(address)
      if (typeof value !== 'object' || value === null || !('address' in value)) return part.encode(value)
      if (part.kind === 'ip' || part.kind === 'global') return part.encode(value.address)
      const addressKey = this.toAddressKey(value.address)
      return addressKey === undefined ? undefined : toFallbackKey(addressKey)
    })
    if (!texts.every((text) => text !== undefined)) return undefined
    return texts.length === 1 ? texts[0] : toCombinedKey(texts)
  }

  private getFallbackKey(
    part: KeyPart<Subject>,
    position: number,
    value: unknown,
    subject: Subject,
    hasHadValue: boolean,
  ): string {
    const { source, reporter } = this.context
    if (source.fallback === undefined) {
      const fix = part.kind === 'ip' ? 'Give an IP address.' : 'A key cannot be missing or empty.'
      throw new SpillwayError('SPILLWAY_INVALID_KEY', this.option, value, fix)
    }
    if (!hasHadValue && part.missingWarning !== undefined)
      reporter.warnOnce('SPILLWAY_KEY_MISSING', part.missingWarning)
    const addressKey = this.toAddressKey(source.address(subject, position))
    if (addressKey === undefined)
      throw new SpillwayError('SPILLWAY_NO_ADDRESS', this.option, value, source.fallback.addressHint)
    return toFallbackKey(addressKey)
  }

  /** The address that a request's key function returned, where its key could differ from its text. */
  private parseReturnedAddress(part: KeyPart<Subject>, value: unknown): Address | undefined {
    if (part.kind !== 'function' || this.context.source.isOwnAddress === undefined) return undefined
    return typeof value === 'string' && mayHaveOtherForms(value) ? parseAddress(value) : undefined
  }

  /** An IPv4 address is stored as its text. A network is marked, so that no other key can pose as it. */
  private toOwnAddressKey(address: Address): string {
    const key = address.key(this.context.ipv6Subnet)
    return address.isIpv4 ? key : toFallbackKey(key)
  }

  private toAddressKey(value: unknown): string | undefined {
    return parseAddress(value)?.key(this.context.ipv6Subnet)
  }

  private createPart(value: unknown, position: number): KeyPart<Subject> {
    const { source } = this.context
    const encode = (key: unknown): string | undefined => encodeValue(key, this.option)
    if (typeof value === 'function') {
      const missingWarning =
        `The ${this.option} function has not yet returned a key, so requests are counted by address. ` +
        'If it reads the user, mount the limiter after authentication.'
      return { kind: 'function', read: value as (subject: Subject) => unknown, encode, missingWarning }
    }
    if (typeof value === 'object' && value !== null && !Array.isArray(value)) {
      checkOptionNames(value, ['header'], this.option)
      const name = readHeaderName((value as { header?: unknown }).header, `${this.option}.header`)
      return {
        kind: 'header',
        read: (subject) => source.header(subject, position, name),
        encode: encodeSecret,
        missingWarning:
          `No request has yet had the header '${name}' that ${this.option}.header names, so requests are counted by address. ` +
          'Check its spelling, and that your proxy forwards it.',
      }
    }
    const kind = matchChoice(value, ['ip', 'route', 'global'])
    switch (kind) {
      case 'ip':
        return {
          kind,
          read: (subject) => source.address(subject, position),
          encode: (ip) => this.toAddressKey(ip),
        }
      case 'route':
        return { kind, read: (subject) => source.route(subject, position), encode }
      case 'global':
        return { kind, read: () => undefined, encode: () => 'global' }
      case undefined:
        throw invalidOption(this.option, value, KEY_FORMS)
    }
  }
}

function encodeValue(value: unknown, option: string): string | undefined {
  if (typeof value === 'string') return value === '' ? undefined : toPlainKey(value)
  if (value === undefined || value === null) return undefined
  if (typeof value === 'bigint' || (typeof value === 'number' && Number.isFinite(value))) {
    return toPlainKey(String(value))
  }
  const fix = 'A key is a string or a number. Give a key function that returns one, such as String(user.id).'
  throw new SpillwayError('SPILLWAY_INVALID_KEY', option, value, fix)
}

function encodeSecret(value: unknown): string | undefined {
  const text = Array.isArray(value) ? value.join(', ') : value
  return typeof text === 'string' && text !== '' ? toSecretKey(text) : undefined
}
