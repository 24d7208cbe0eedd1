import { cache, queue, rateLimit } from '@spillway/hono'
import { Hono } from 'hono'

export const app = new Hono()

// Each client address may burst 5 requests, and then earns one every 6 seconds.
app.use(rateLimit({ rate: '10/min', capacity: 5 }))

app.get('/', (c) => c.json({ message: 'Hello from Hono', remaining: c.get('rateLimit').remaining }))

// Jobs start four a second. A burst waits its turn, for up to two seconds.
const jobLimit = rateLimit({ name: 'jobs', rate: '4/s', capacity: 1, onLimit: queue({ maxWait: '2s' }) })

app.post('/jobs', jobLimit, (c) => c.json({ startedAt: Date.now() }))

// Over the limit, a client gets its own last edition again.
const newsLimit = rateLimit({ name: 'news', rate: '1/min', onLimit: cache({ maxAge: '5min' }) })
let edition = 0

app.get('/news', newsLimit, (c) => c.json({ edition: ++edition }))

// Only failed logins count, and the third within a quarter of an hour is refused.
const loginLimit = rateLimit({ name: 'login', rate: '2/15min', refundWhen: 'success' })

app.post('/login', loginLimit, (c) => c.body(null, c.req.query('password') === 'sluice' ? 204 : 401))
