// One feature at a time: who the clients are, and the options that give Spillway and each peer the same work.
// A peer that is not named lacks the feature.
import { hash } from 'node:crypto'
import { generousLimit } from './apps.js'
import { keyAt } from './limiters.js'

const proxies = '172.16.0.0/12'
const rate = `${generousLimit}/day`
const plans = { free: rate, paid: `${generousLimit * 2}/day` }
const allowances = { free: generousLimit, paid: generousLimit * 2 }

const flat = (text) => Buffer.from(text).toString()
const scrambled = (index) => hash('sha256', String(index))
const ipv6At = (index) =>
  `2a02:${scrambled(index)
    .slice(0, 28)
    .replace(/.{4}(?!$)/g, '$&:')}`

const direct = (index) => ({ address: keyAt(index) })
const forwarded = (index) => ({ address: '172.16.0.2', headers: { 'X-Forwarded-For': keyAt(index) } })
const signedIn = (index) => ({
  ...direct(index),
  headers: {
    'X-Api-Key': scrambled(index).slice(0, 40),
    'X-User': `user-${index}`,
    'X-Tenant': `tenant-${index % 50}`,
    'X-Plan': index % 3 === 0 ? 'paid' : 'free',
  },
})

const header = (name) => (request) => request.headers[name]
const allowance = (request) => allowances[request.headers['x-plan']]
const allPeers = { 'express-rate-limit': {}, 'koa-ratelimit': {}, '@fastify/rate-limit': {} }
const threeKeys = [header('x-user'), header('x-tenant'), () => 'service']

const format = (headers, peers) => ({ client: direct, isAboutKeys: false, spillway: { headers }, ...peers })

export const features = {
  IPv4: { client: direct, spillway: {}, ...allPeers },
  'IPv4 on a dual-stack socket': {
    client: (index) => ({ address: flat(`::ffff:${keyAt(index)}`) }),
    spillway: {},
    ...allPeers,
  },
  // koa-ratelimit does not group IPv6 addresses, so it does less.
  IPv6: { client: (index) => ({ address: flat(ipv6At(index)) }), spillway: {}, ...allPeers },
  "forwarded, by the framework's trust": { client: forwarded, trusted: proxies, spillway: {}, ...allPeers },
  'forwarded, by trustProxy': {
    client: forwarded,
    peerTrusts: proxies,
    spillway: { trustProxy: proxies },
    ...allPeers,
  },
  // The peers keep the secret as it is; Spillway hashes it.
  'a header key': {
    client: signedIn,
    spillway: { key: { header: 'x-api-key' } },
    'express-rate-limit': { keyGenerator: header('x-api-key') },
    'koa-ratelimit': { id: header('x-api-key') },
    '@fastify/rate-limit': { keyGenerator: header('x-api-key') },
  },
  'key and rate as functions': {
    client: signedIn,
    spillway: { key: header('x-user'), rate: (request) => plans[request.headers['x-plan']] },
    'express-rate-limit': { keyGenerator: header('x-user'), limit: allowance },
    '@fastify/rate-limit': { keyGenerator: header('x-user'), max: allowance },
  },
  'three limits': {
    client: signedIn,
    spillway: {
      rate: undefined,
      limits: [
        { name: 'user', key: header('x-user'), rate },
        { name: 'tenant', key: header('x-tenant'), rate },
        { name: 'service', key: 'global', rate },
      ],
    },
    'express-rate-limit': threeKeys.map((keyGenerator) => ({ keyGenerator })),
    'koa-ratelimit': threeKeys.map((id) => ({ id })),
  },
  'draft-8 headers': format('draft-8', { 'express-rate-limit': { standardHeaders: 'draft-8' } }),
  'draft-7 headers': format('draft-7', { 'express-rate-limit': {} }),
  'draft-6 headers': format('draft-6', {
    'express-rate-limit': { standardHeaders: 'draft-6' },
    '@fastify/rate-limit': { enableDraftSpec: true },
  }),
  'legacy headers': format('legacy', {
    'express-rate-limit': { standardHeaders: false, legacyHeaders: true },
    'koa-ratelimit': {},
  }),
  'legacy-delta headers': format('legacy-delta', { '@fastify/rate-limit': {} }),
}
