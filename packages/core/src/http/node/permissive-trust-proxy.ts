// These addresses are reserved for documentation, so no real proxy has them, and no real chain is this long.
const FURTHEST = '203.0.113.1'
const socket = { remoteAddress: '192.0.2.1' }
const headers = { 'x-forwarded-for': FURTHEST + ', 198.51.100.1'.repeat(32) }
const UNTRUSTED_REQUEST_PROPERTIES = {
  socket: { value: socket },
  headers: { value: headers },
  raw: { value: { socket, headers } },
}

/**
 * Makes `trustsEveryHop` for Express and Fastify, whose setting is hidden, or may be a function. A request is asked,
 * once for each setting, which addresses it would trust in a long chain of unknown proxies.
 */
export function createPermissiveTrustProbe<Request extends object>(
  settingOf: (request: Request) => object,
): (request: Request) => boolean {
  const answers = new WeakMap<object, boolean>()
  return (request) => {
    const setting = settingOf(request)
    let answer = answers.get(setting)
    if (answer === undefined) {
      const { ips } = Object.create(request, UNTRUSTED_REQUEST_PROPERTIES) as { ips?: readonly string[] }
      answers.set(setting, (answer = ips?.includes(FURTHEST) === true))
    }
    return answer
  }
}
