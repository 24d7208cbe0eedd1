const { once } = require('node:events')

/** Serves an app on loopback for two requests, and resolves with their statuses. */
module.exports = async function requestTwice(app) {
  const server = await app.build()
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const request = async () => (await fetch(`http://127.0.0.1:${server.address().port}/`)).status
  try {
    return [await request(), await request()]
  } finally {
    server.close()
    server.closeAllConnections()
  }
}
