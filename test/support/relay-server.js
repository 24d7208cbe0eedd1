// Stands between clients and a loopback port, and behaves as a network can: far, stalled, lossy or silent.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'

const HOST = '127.0.0.1'

/** One direction of a connection. Runs each delivery in order, once it is due and the line is not held. */
function delayLine(isHeld) {
  const waiting = []
  let timer
  function deliver() {
    clearTimeout(timer)
    while (!isHeld() && waiting.length > 0) {
      const earlyMs = waiting[0].dueAt - performance.now()
      if (earlyMs > 0) return void (timer = setTimeout(deliver, earlyMs))
      waiting.shift().run()
    }
  }
  return {
    deliver,
    add(delayMs, run) {
      if (waiting.push({ dueAt: performance.now() + delayMs, run }) === 1) deliver()
    },
  }
}

/** `roundTripMs` may be changed at any time. Timers tick in milliseconds, so the true delay is a little longer. */
export async function startRelay(port, { roundTripMs = 0 } = {}) {
  const connections = new Set()
  let holdTrigger
  const relay = {
    port: 0,
    roundTripMs,
    /** What a new connection waits beyond its round trip, as for TLS. */
    handshakeMs: 0,
    isStalled: false,
    holdsReplies: false,
    /** While set, the server runs what it is sent, but the client hears nothing. */
    losesReplies: false,
    lostReplies: 0,
    /** Holds everything, in both directions, until `resume`. */
    stall: () => void (relay.isStalled = true),
    /** The server runs what it is sent, and its replies wait for `resume`. */
    holdReplies: () => void (relay.holdsReplies = true),
    /** As `holdReplies`, from the first request that contains `text`. */
    holdRepliesAfter: (text) => void (holdTrigger = text),
    resume() {
      holdTrigger = undefined
      relay.isStalled = relay.holdsReplies = false
      for (const { lines } of connections) for (const line of lines) line.deliver()
    },
    /** The open connections stay open and carry nothing more, as after a NAT has dropped them. New ones work. */
    silence() {
      for (const connection of connections) connection.isSilent = true
    },
    /** Drops every connection. New ones work. */
    cut() {
      for (const { sockets } of connections) for (const socket of sockets) socket.destroy()
      connections.clear()
      relay.losesReplies = false
    },
    stop() {
      server.close()
      relay.cut()
    },
  }

  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: HOST, port, noDelay: true })
    const out = delayLine(() => relay.isStalled)
    const back = delayLine(() => relay.isStalled || relay.holdsReplies)
    const connection = { sockets: [client, upstream], lines: [out, back], isSilent: false }
    connections.add(connection)
    const carry = (line, delayMs, run) => line.add(delayMs, () => connection.isSilent || run())
    const outMs = () => Math.floor(relay.roundTripMs / 2)
    const backMs = () => Math.ceil(relay.roundTripMs / 2)

    // The TCP handshake costs a round trip before the first byte.
    carry(out, relay.handshakeMs + relay.roundTripMs + outMs(), () => {})
    client.on('data', (data) => {
      if (holdTrigger !== undefined && data.includes(holdTrigger)) relay.holdReplies()
      carry(out, outMs(), () => upstream.write(data))
    })
    upstream.on('data', (data) => {
      if (relay.losesReplies) relay.lostReplies++
      else carry(back, backMs(), () => client.write(data))
    })
    client.on('error', () => {}).on('close', () => carry(out, outMs(), () => upstream.end()))
    upstream.on('error', () => {})
    upstream.on('close', () =>
      carry(back, backMs(), () => {
        client.end()
        connections.delete(connection)
      }),
    )
  })
  await once(server.listen(0, HOST), 'listening')
  relay.port = server.address().port
  return relay
}
