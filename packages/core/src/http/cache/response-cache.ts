import { LRUCache } from 'lru-cache'
import type { CacheMiss } from '../../limiter/reporter.js'
import type { HeaderList, RequestDetails } from '../adapter.js'
import type { RequestContext } from '../request-context.js'
import { wasEverRefused } from '../decision-record.js'
import { getCacheability, getRevalidatedHeaders } from './cacheability.js'
import {
  getClientKey,
  createEntryKey,
  getIdentifyingHeaders,
  getResourceKey,
  toHeaderList,
  getHeaderValues,
} from './caller.js'
import { ChangingHeaders } from './changing-headers.js'
import { ConnectionTracker } from './connection.js'
import { getHandshakeState } from './handshakes.js'
import { BodyCopy, type Budget, type HeaderMap, type Recording } from './recording.js'
import { type Replayable, getSharedHeaders } from './replay.js'

interface CacheSettings {
  readonly maxAgeMs: number
  readonly maxBytes: number
  readonly maxEntryBytes: number
  readonly shared: boolean
  readonly ignoreHeaders: readonly string[]
}

interface Entry extends Replayable {
  /** Microseconds on the limiter's clock. */
  readonly recordedAt: number
  readonly expiresAt: number
  /** Orders the start of the entry's request relative to changes to the resource. */
  readonly version: number
  readonly vary: readonly string[]
  readonly varyValues: string
  /** For a shared entry, the `ownKey` of the caller whose request created it. */
  readonly owner: string | undefined
  readonly connectionId: number
}

/** The keys of a request's entries, computed before the route can modify the request. */
interface Lookup {
  readonly resource: string
  readonly ownKey: string
  /** The caller's key on a connection that holds no user. It may be `ownKey`. */
  readonly unboundKey: string
  readonly connectionId: number
  readonly hadHandshake: boolean
  readonly sharedKey: string | undefined
  readonly headers: HeaderList
}

const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE'])
/** A response with one of these statuses supersedes the cached response. */
const SUPERSEDING_STATUSES = new Set([200, 304, 401, 403, 404, 410])
/** The estimated bytes of object overhead per entry. */
const ENTRY_OVERHEAD = 512

export class ResponseCache {
  /** Entries, and for each resource that was changed, the version of the change. */
  private readonly entries: LRUCache<string, Entry | number>
  private readonly budget: Budget
  private readonly connections = new ConnectionTracker()
  private readonly changingHeaders = new ChangingHeaders()
  private bytesInFlight = 0
  private version = 0

  constructor(private readonly settings: CacheSettings) {
    this.entries = new LRUCache({ maxSize: settings.maxBytes, sizeCalculation: getEntrySize })
    this.budget = {
      perEntry: settings.maxEntryBytes,
      reserve: (bytes) => this.reserve(bytes),
      release: (bytes) => (this.bytesInFlight -= bytes),
    }
  }

  private reserve(bytes: number): boolean {
    if (this.bytesInFlight + bytes > this.settings.maxBytes) return false
    this.bytesInFlight += bytes
    this.evictToFit()
    return true
  }

  private evictToFit(): void {
    while (this.entries.calculatedSize + this.bytesInFlight > this.settings.maxBytes) this.entries.pop()
  }

  /** After a miss, returns the name of a header that differed in each of this client's recent misses. */
  changingHeader<Request>(requestContext: RequestContext<Request>): string | undefined {
    const { host, request, response } = requestContext
    const details = host.adapter.inspect(request, response)
    const asker = getResourceKey(host.adapter.url(request), details) + getClientKey(requestContext, details)
    return this.changingHeaders.recordMiss(
      asker,
      getIdentifyingHeaders(details.sentHeaders, this.settings.ignoreHeaders),
    )
  }

  /** Notes any change to a resource, and records the response to a request that is within its limit. */
  observe<Request>(requestContext: RequestContext<Request>): void {
    const { host, request, response, storeResult } = requestContext
    const { adapter } = host
    const method = adapter.method(request)
    const details = adapter.inspect(request, response)
    if (!SAFE_METHODS.has(method)) {
      const key = createEntryKey('changed', getResourceKey(adapter.url(request), details))
      // The resource changes even if the client disconnects before the response.
      adapter.onClose(response, (status) => status < 400 && this.entries.set(key, ++this.version))
    }
    if (!storeResult.allowed || storeResult.bucketRequests.length === 0 || !isPlainGet(method, details))
      return
    const lookup = this.createLookup(requestContext, details)
    const { version } = this
    const control = details.headers['cache-control']
    const mayStore = control === undefined || !/no-store/i.test(String(control))
    adapter.record(request, response, new BodyCopy(this.budget), (written) => {
      // A response that another limiter degraded or replayed is not the route's response.
      if (!SUPERSEDING_STATUSES.has(written.status) || wasEverRefused(request)) return
      // After a concurrent handshake, the response may be for a user that `lookup` does not identify.
      if (!lookup.hadHandshake && hasHandshake(details)) return
      const recording =
        written.status === 304 ? this.getRevalidatedEntry(lookup, written, details.headers) : written
      if (recording === undefined) return
      if (!mayStore || !this.storeEntry(lookup, recording, version, host.now())) this.invalidate(lookup)
      this.evictToFit()
    })
  }

  /** Returns the cached response for this caller, or the reason for the miss. */
  find<Request>(requestContext: RequestContext<Request>, now: number): Entry | CacheMiss {
    const { host, request, response } = requestContext
    const details = host.adapter.inspect(request, response)
    if (!isPlainGet(host.adapter.method(request), details)) return 'method'
    const lookup = this.createLookup(requestContext, details)
    const own = this.check(this.findPrivateEntry(lookup), lookup, now)
    if (typeof own !== 'string' || lookup.sharedKey === undefined) return own
    const shared = this.check(this.findSharedEntry(lookup), lookup, now)
    if (typeof shared === 'string') return shared === 'absent' ? own : shared
    return shared.owner === lookup.ownKey ? shared : { ...shared, headers: getSharedHeaders(shared.headers) }
  }

  private findPrivateEntry({ ownKey, unboundKey, connectionId, hadHandshake }: Lookup): Entry | undefined {
    const own = this.getEntry(ownKey)
    if (own !== undefined || ownKey === unboundKey || hadHandshake) return own
    const first = this.getEntry(unboundKey)
    return first?.connectionId === connectionId ? first : undefined
  }

  private findSharedEntry({ sharedKey, headers }: Lookup): Entry | undefined {
    if (sharedKey === undefined) return undefined
    const latest = this.getEntry(sharedKey)
    return latest && (this.getEntry(createVariantKey(sharedKey, latest.vary, headers)) ?? latest)
  }

  /** Returns the entry that a 304 revalidates, to be stored again. It has no body if the 304 shows it to be stale. */
  private getRevalidatedEntry(
    lookup: Lookup,
    notModified: Recording,
    asked: HeaderMap,
  ): Recording | undefined {
    const own = this.findPrivateEntry(lookup)
    const entry = own ?? this.findSharedEntry(lookup)
    if (entry === undefined || getHeaderValues(lookup.headers, entry.vary) !== entry.varyValues)
      return undefined
    const isOwn = own !== undefined || entry.owner === lookup.ownKey
    const headers = getRevalidatedHeaders(
      isOwn ? entry.headers : getSharedHeaders(entry.headers),
      notModified.headers,
      asked,
    )
    if (headers === undefined) return isOwn ? notModified : undefined
    return { ...notModified, status: 200, headers, body: entry.body, bytes: entry.bytes }
  }

  private check(entry: Entry | undefined, lookup: Lookup, now: number): Entry | CacheMiss {
    if (entry === undefined) return 'absent'
    if (now >= entry.expiresAt || this.hasChangedSince(entry.version, lookup)) return 'expired'
    return getHeaderValues(lookup.headers, entry.vary) === entry.varyValues ? entry : 'vary'
  }

  private hasChangedSince(version: number, { resource }: Lookup): boolean {
    if (version === this.version) return false
    const changedAt = this.entries.peek(createEntryKey('changed', resource))
    return typeof changedAt === 'number' && changedAt > version
  }

  /** A hit does not update recency, so an entry is always evicted before the invalidation marker of a later change. */
  private getEntry(key: string): Entry | undefined {
    return this.entries.peek(key) as Entry | undefined
  }

  private createLookup<Request>(requestContext: RequestContext<Request>, details: RequestDetails): Lookup {
    const { shared, ignoreHeaders } = this.settings
    const { host, request } = requestContext
    const headers = details.sentHeaders
    const resource = getResourceKey(host.adapter.url(request), details)
    const address = host.addressOf(request)?.text
    let caller = getClientKey(requestContext, details)
    // Headers cannot hold a line break.
    for (const [name, value] of getIdentifyingHeaders(headers, ignoreHeaders)) caller += `\n${name}:${value}`
    const unboundKey = createEntryKey('own', resource, caller)
    const { id, mayHoldUser } = this.connections.getBinding(details.connection, headers, address, unboundKey)
    return {
      resource,
      // Between callers, Vary may name a header that middleware derived, such as the tenant.
      headers: shared ? [...headers, ...toHeaderList(details.headers)] : headers,
      ownKey: mayHoldUser ? `${id} ${unboundKey}` : unboundKey,
      unboundKey,
      connectionId: id,
      hadHandshake: hasHandshake(details),
      sharedKey: shared ? createEntryKey('shared', resource) : undefined,
    }
  }

  private storeEntry(lookup: Lookup, recording: Recording, version: number, now: number): boolean {
    const { headers, body, bytes } = recording
    if (body === undefined) return false
    // The resource changed during the request. An entry stored now would outlive that change's invalidation marker.
    if (this.hasChangedSince(version, lookup)) return true
    const cacheability = getCacheability(recording)
    const length = headers['content-length']
    if (cacheability === undefined || (length !== undefined && Number(length) !== bytes)) return false

    const { vary } = cacheability
    const sharedKey = cacheability.isPublic ? lookup.sharedKey : undefined
    const expiresAt = now + Math.min(this.settings.maxAgeMs, cacheability.lifetimeMs) * 1000
    const entry = {
      headers,
      body,
      bytes,
      recordedAt: now,
      expiresAt,
      version,
      vary,
      varyValues: getHeaderValues(lookup.headers, vary),
      owner: sharedKey && lookup.ownKey,
      connectionId: lookup.connectionId,
    }
    if (sharedKey === undefined) {
      // The entry at `unboundKey` may be this caller's previous response.
      if (lookup.ownKey !== lookup.unboundKey && !lookup.hadHandshake) this.entries.delete(lookup.unboundKey)
      this.entries.set(lookup.ownKey, entry)
      return true
    }
    this.entries.delete(lookup.ownKey)
    this.entries.delete(lookup.unboundKey)
    this.entries.set(sharedKey, entry)
    if (vary.length > 0) this.entries.set(createVariantKey(sharedKey, vary, lookup.headers), entry)
    return true
  }

  private invalidate({ ownKey, unboundKey, sharedKey, resource }: Lookup): void {
    this.entries.delete(unboundKey)
    this.entries.delete(ownKey)
    // An invalidation marker, unlike a deletion, covers every variant.
    if (sharedKey !== undefined && this.entries.has(sharedKey)) {
      this.entries.set(createEntryKey('changed', resource), ++this.version)
    }
  }
}

function hasHandshake({ connection }: RequestDetails): boolean {
  return connection !== undefined && getHandshakeState(connection.handle) === 'seen'
}

function createVariantKey(sharedKey: string, vary: readonly string[], headers: HeaderList): string {
  return createEntryKey('shared', sharedKey, `${vary.join()}\n${getHeaderValues(headers, vary)}`)
}

/** A request body could affect the response, and is not part of the cache key. */
function isPlainGet(method: string, { headers, hasUnannouncedBody }: RequestDetails): boolean {
  if (method !== 'GET' || hasUnannouncedBody) return false
  return headers['transfer-encoding'] === undefined && !Number(headers['content-length'])
}

function getEntrySize(entry: Entry | number, key: string): number {
  let size = ENTRY_OVERHEAD + key.length
  if (typeof entry === 'number') return size
  const { headers, body, bytes, owner = '' } = entry
  for (const name in headers) size += name.length + String(headers[name]).length
  // V8 holds text that is not plain ASCII in up to two bytes a character.
  const isWide = typeof body === 'string' && bytes > body.length
  return size + owner.length + entry.varyValues.length + body.length * (isWide ? 2 : 1)
}
