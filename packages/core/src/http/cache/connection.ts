// An app can bind a user to the connection, as NTLM does, and later requests then carry no credentials.
import type { Connection, HeaderList } from '../adapter.js'
import { getHandshakeState, recordHandshake, startHandshakeMonitors } from './handshakes.js'

interface Binding {
  readonly id: number
  /** Whether the app may know who is calling from the connection alone. */
  readonly mayHoldUser: boolean
}

interface History {
  readonly id: number
  readonly firstAddress: string | undefined
  /** The connection has carried several clients, so it belongs to a proxy and identifies none of them. */
  isPooled: boolean
  /** Where every request so far has been the same: its key, and the bytes that had been sent when the last one ended. */
  repeats: { readonly key: string; readonly bytesSent: number } | undefined
}

export class ConnectionTracker {
  private readonly histories = new WeakMap<object, History>()
  private count = 0

  constructor() {
    startHandshakeMonitors()
  }

  getBinding(
    connection: Connection | undefined,
    headers: HeaderList,
    address: string | undefined,
    key: string,
  ): Binding {
    if (connection === undefined) return { id: 0, mayHoldUser: false }
    const { handle, isReused, bytesSent } = connection
    const history = this.getHistory(handle, address)
    recordHandshake(handle, headers)
    const state = getHandshakeState(handle)
    if (state !== 'unknown') return { id: history.id, mayHoldUser: state === 'seen' }
    // The connection is older than the first cache(), or the runtime does not publish its requests.
    history.isPooled ||= address !== history.firstAddress
    if (history.isPooled) return { id: history.id, mayHoldUser: false }
    // A connection that has carried only this same request adds no identity to the request.
    const isPoller = history.repeats?.key === key && history.repeats.bytesSent === bytesSent
    const mayHoldUser = isReused && !isPoller
    if (!mayHoldUser) connection.afterResponse((sent) => (history.repeats = { key, bytesSent: sent }))
    return { id: history.id, mayHoldUser }
  }

  private getHistory(connection: object, firstAddress: string | undefined): History {
    let history = this.histories.get(connection)
    if (history === undefined) {
      history = { id: ++this.count, firstAddress, isPooled: false, repeats: undefined }
      this.histories.set(connection, history)
    }
    return history
  }
}
