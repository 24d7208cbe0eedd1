// Node hands over the socket of an upgrade request, and from then on neither answers on it nor closes it.
import { type IncomingMessage, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import type { Duplex } from 'node:stream'

export function isUpgrade(request: object): boolean {
  return (request as { upgrade?: boolean }).upgrade === true
}

/** Closes the socket once `response` is sent, or if its client disconnects before the function that it returns is called. */
export function manageUpgradeSocket(socket: Duplex, response: ServerResponse): () => void {
  const close = (): void => void socket.destroy()
  response.once('finish', close)
  socket.on('end', close).on('error', close)
  if (socket.readableEnded) close()
  // The listener for errors stays: the next owner may be slow to add its own.
  return () => void socket.off('end', close)
}

/**
 * Lends the socket to a response, and has `limit` treat the request like any other. Resolves true, with the socket as it
 * was, if that calls `proceed`; and false once the socket has closed.
 */
export function checkUpgrade(
  request: IncomingMessage,
  socket: Duplex,
  limit: (response: ServerResponse, proceed: () => void) => void,
): Promise<boolean> {
  const response = new ServerResponse(request)
  const stopTending = manageUpgradeSocket(socket, response)
  if (socket.destroyed || !attachSocket(socket, response)) return Promise.resolve(false)
  return new Promise((resolve) => {
    socket.once('close', () => resolve(false))
    limit(response, () => {
      stopTending()
      response.detachSocket(socket as Socket)
      resolve(!socket.destroyed)
    })
  })
}

/** It fails where the upgrade was pipelined behind a request that is still being answered. */
function attachSocket(socket: Duplex, response: ServerResponse): boolean {
  try {
    response.shouldKeepAlive = false
    response.assignSocket(socket as Socket)
    return true
  } catch {
    socket.destroy()
    return false
  }
}
