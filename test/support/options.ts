import { withHeader } from './client.js'

// Option functions that work on Express's req, Koa's ctx and Fastify's request, and requests that feed them.

export const userOf = (request) => request.headers['x-user']
export const asUser = withHeader('x-user')

export const costOf = (request) => Number(request.headers['x-cost'] ?? 1)
export const costing = (cost) => ({ headers: { 'x-cost': String(cost) } })
