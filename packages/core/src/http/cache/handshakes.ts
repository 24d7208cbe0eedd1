// Which connections have carried connection-based authentication.
import type { HeaderList } from '../adapter.js'
import { getHeaderValues } from './caller.js'

/** `unknown` is for a connection that may have carried a request that no monitor reported. */
export type HandshakeState = 'none' | 'seen' | 'unknown'

const HANDSHAKE = /\b(?:ntlm|negotiate|kerberos)\s/i
export const CREDENTIAL_HEADERS: readonly string[] = ['authorization', 'proxy-authorization']

/** By `Connection.handle`. An entry is collected with its connection. */
const states = new WeakMap<object, HandshakeState>()
/** At most one per transport. */
const pendingMonitors: (() => void)[] = []

/** Defers `startMonitor` until the first `cache()`, so that an app without one pays nothing. Call it at module load. */
export function registerHandshakeMonitor(startMonitor: () => void): void {
  pendingMonitors.push(startMonitor)
}

export function startHandshakeMonitors(): void {
  for (const startMonitor of pendingMonitors.splice(0)) startMonitor()
}

/** Only the first call for a connection counts. `isNew` says that it has carried no earlier request. */
export function recordConnection(connection: object, isNew: boolean): void {
  if (!states.has(connection)) states.set(connection, isNew ? 'none' : 'unknown')
}

/** Marks `connection` if `headers` contain an NTLM, Negotiate or Kerberos token. */
export function recordHandshake(connection: object, headers: HeaderList): void {
  if (HANDSHAKE.test(getHeaderValues(headers, CREDENTIAL_HEADERS))) states.set(connection, 'seen')
}

export function getHandshakeState(connection: object): HandshakeState {
  return states.get(connection) ?? 'unknown'
}
