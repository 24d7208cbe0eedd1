// One request as each server logs it. `chain` is the X-Forwarded-For header that arrived.
import { common, msAt, REQUESTS } from './fixtures.js'

const iso = (second) => new Date(msAt(second)).toISOString()
const withPort = (ip) => `${ip.includes(':') ? `[${ip}]` : ip}:4711`

export const nginxMain = (ip, second, chain = '-') =>
  `${common([ip, second], 'GET /a?b')} "-" "curl/8 \\"x\\"" "${chain}"`

export const nginxJson = (ip, second, chain = '') => ({
  remote_addr: ip,
  time_iso8601: iso(second),
  request: 'GET /a?b HTTP/1.1',
  http_x_forwarded_for: chain,
})

export const caddy = (ip, second, chain) => ({
  level: 'info',
  ts: msAt(second) / 1000,
  logger: 'http.log.access.log0',
  msg: 'handled request',
  request: {
    remote_ip: ip,
    client_ip: ip,
    method: 'GET',
    uri: '/a?b',
    headers: { 'X-Forwarded-For': chain?.split(', ') },
  },
})

export const pinoHttp = (ip, second, chain) => ({
  level: 30,
  time: msAt(second),
  req: { id: 1, method: 'GET', url: '/a?b', headers: { 'x-forwarded-for': chain }, remoteAddress: ip },
  res: { statusCode: 200 },
  responseTime: 3,
  msg: 'request completed',
})

export const traefik = (ip, second, chain) => ({
  ClientAddr: withPort(ip),
  ClientHost: chain ?? ip,
  RequestMethod: 'GET',
  RequestPath: '/a?b',
  StartUTC: iso(second).replace('Z', '000123Z'),
  level: 'info',
  msg: '',
  time: iso(59),
})

export const cloudFrontJson = (ip, second, chain = '-') => ({
  date: iso(second).slice(0, 10),
  time: iso(second).slice(11, 19),
  'x-edge-location': 'FRA6-C1',
  'sc-bytes': '512',
  'c-ip': ip,
  'cs-method': 'GET',
  'cs(Host)': 'cdn.example',
  'cs-uri-stem': '/a',
  'x-forwarded-for': chain.replaceAll(' ', '%20'),
})

export const CLOUDFRONT_HEADING = `#Version: 1.0\n#Fields: ${Object.keys(cloudFrontJson('', 0)).join(' ')}\n`
export const cloudFront = (...request) => Object.values(cloudFrontJson(...request)).join('\t')

export const loadBalancer = (ip, second) =>
  `h2 ${iso(59)} app/shop/1a2b ${ip}:4711 10.0.0.9:80 0.000 0.002 0.000 200 200 40 512 ` +
  `"GET https://shop.example:443/a?b HTTP/2.0" "curl/8" - - - "Root=1-a-b" "shop.example" "-" 0 ${iso(second)} "forward" "-" "-"`

/** `write` gives the line or lines of each of `REQUESTS`. */
export const logOf = (write) =>
  REQUESTS.flatMap(([ip, second]) => write(ip, second))
    .map((line) => (typeof line === 'string' ? line : JSON.stringify(line)))
    .join('\n')
