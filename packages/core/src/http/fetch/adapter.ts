import type { Adapter, Framework } from '../adapter.js'
import type { HeaderMap } from '../cache/recording.js'
import { FORWARDED_FOR } from '../forwarding-headers.js'
import { keepImplicitContentType } from './implicit-content-type.js'
import type { PendingResponse } from './pending-response.js'
import { getBodyStream } from './stream-producer.js'
import { tapResponse } from './tap.js'
import { onHandlerComplete, type WatcherFactory } from './work-end.js'

/** A framework on the Fetch API. `Subject` is what option functions get. */
export interface FetchFramework<Subject> extends Pick<
  Framework<Subject, PendingResponse>,
  'address' | 'addressHint' | 'route' | 'routeHint' | 'expose'
> {
  readonly getRequest: (subject: Subject) => Request
  /** For the framework's own streams, whose producers run outside the handler's promise. */
  readonly createProducerWatcher?: WatcherFactory
  /** Returns the response that is finally sent, for frameworks whose outer middleware can replace it. */
  readonly sentResponse?: (subject: Subject) => Response
}

export function createFetchAdapter<Subject>(
  framework: FetchFramework<Subject>,
): Adapter<Subject, PendingResponse> {
  const { getRequest, sentResponse } = framework
  return {
    url: (subject) => getRequest(subject).url,
    forwardingHeader: () => FORWARDED_FOR,
    trustsEveryHop: () => false,
    setHeader: ({ headers }, name, value) => void headers.set(name, value),
    hasHeader: ({ headers }, name) => headers.has(name),
    ...framework,

    method: (subject) => getRequest(subject).method,
    header: (subject, name) => getRequest(subject).headers.get(name) ?? undefined,
    peerAddress: (subject) => framework.address(subject),
    hasLostPeerAddress: () => false,
    disconnect() {},
    isHttp1: () => false,
    getResponseState: () => 'unsent',
    end() {},
    isClientDisconnected: (subject) => getRequest(subject).signal.aborted,
    onClientDisconnect(subject, _, callback) {
      const { signal } = getRequest(subject)
      signal.addEventListener('abort', callback)
      return () => signal.removeEventListener('abort', callback)
    },
    // Runs `work` before the response, or the end of its stream, is delivered: a serverless host may freeze the
    // process after that.
    onSent: (subject, pending, work) =>
      keepImplicitContentType(pending).watch(async (status, response) => {
        const { signal, method } = getRequest(subject)
        const runUnlessAborted = async (): Promise<void> => (signal.aborted ? undefined : work(status))
        if (response !== undefined && method !== 'HEAD' && getBodyStream(response) !== undefined)
          return tapResponse(response, { end: (isWhole) => (isWhole ? runUnlessAborted() : undefined) })
            .response
        if (status > 0) await runUnlessAborted()
        return response
      }),
    onClose: (pending, callback) => pending.watch((status, response) => (callback(status), response)),
    onHandlerComplete: (subject, pending, release, timeoutMs) =>
      onHandlerComplete(
        () => getRequest(subject),
        keepImplicitContentType(pending),
        release,
        timeoutMs,
        framework.createProducerWatcher,
      ),
    inspect(subject) {
      const { headers, url } = getRequest(subject)
      return {
        sentHeaders: [...headers].flat(),
        headers: toHeaderMap(headers),
        hasUnannouncedBody: headers.has('upgrade'),
        isEncrypted: url.startsWith('https:'),
        certificate: () => undefined,
        connection: undefined,
      }
    },
    record: (subject, pending, body, onWritten) =>
      keepImplicitContentType(pending).watch((status, response) => {
        const headers = response ? toHeaderMap(response.headers) : {}
        let sent = response
        const sentHeader = (name: string): string | undefined =>
          (sentResponse?.(subject) ?? sent)?.headers.get(name) ?? undefined
        const report = (): void =>
          onWritten({ status, headers, body: body.whole(), bytes: body.bytes, sentHeader })
        if (!body.begin(status, headers) || response === undefined) {
          report()
          return response
        }
        return (sent = tapResponse(response, {
          chunk: (bytes) => body.addStreamed(bytes),
          // A route may truncate its response once the client has disconnected.
          end: (isWhole) => (isWhole && !getRequest(subject).signal.aborted ? report() : body.abandon()),
        }).response)
      }),
  }
}

function toHeaderMap(headers: Headers): HeaderMap {
  return Object.fromEntries(headers)
}
