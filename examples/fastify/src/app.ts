import { cache, queue, rateLimit } from '@spillway/fastify'
import Fastify from 'fastify'
import { Reports } from './reports.js'

export const app = Fastify()

// Each client address may burst 5 requests, and then earns one every 6 seconds.
await app.register(rateLimit, { rate: '10/min', capacity: 5 })

app.get('/', (request) => ({ message: 'Hello from Fastify', remaining: request.rateLimit.remaining }))

// A route's own limit replaces the app's.
app.post('/password-reset', { config: { rateLimit: { rate: '2/15min' } } }, (_request, reply) =>
  reply.code(202).send({ message: 'Accepted' }),
)

app.get('/health', { config: { rateLimit: false } }, () => ({ healthy: true }))

// Jobs start four a second. A burst waits its turn, for up to two seconds.
const jobLimit = { name: 'jobs', rate: '4/s', capacity: 1, onLimit: queue({ maxWait: '2s' }) }

app.post('/jobs', { config: { rateLimit: jobLimit } }, () => ({ startedAt: Date.now() }))

// Over the limit, a client gets its own last edition again.
const newsLimit = { name: 'news', rate: '1/min', onLimit: cache({ maxAge: '5min' }) }
let edition = 0

app.get('/news', { config: { rateLimit: newsLimit } }, () => ({ edition: ++edition }))

const reports = new Reports()

app.get('/reports', reports.all.bind(reports))
app.get('/reports/latest', reports.latest.bind(reports))
app.get('/reports/count', reports.count.bind(reports))
