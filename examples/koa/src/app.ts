import Router from '@koa/router'
import { cache, queue, rateLimit } from '@spillway/koa'
import Koa from 'koa'
import { Reports } from './reports.js'

const words = ['dam', 'sluice', 'spillway', 'weir']
const router = new Router()

router.get('/', (ctx) => {
  ctx.body = { message: 'Hello from Koa', remaining: ctx.state.rateLimit.remaining }
})

// A search costs a token for each term, out of an allowance of its own.
const termsOf = (ctx: { URL: URL }): string[] => ctx.URL.searchParams.getAll('q')
const searchLimit = rateLimit({ name: 'search', rate: '4/min', cost: (ctx) => termsOf(ctx).length })

router.get('/search', searchLimit, (ctx) => {
  ctx.body = words.filter((word) => termsOf(ctx).some((term) => word.includes(term)))
})

// Jobs start four a second. A burst waits its turn, for up to two seconds.
const jobLimit = rateLimit({ name: 'jobs', rate: '4/s', capacity: 1, onLimit: queue({ maxWait: '2s' }) })

router.post('/jobs', jobLimit, (ctx) => {
  ctx.body = { startedAt: Date.now() }
})

// Over the limit, a client gets its own last edition again.
const newsLimit = rateLimit({ name: 'news', rate: '1/min', onLimit: cache({ maxAge: '5min' }) })
let edition = 0

router.get('/news', newsLimit, (ctx) => {
  ctx.body = { edition: ++edition }
})

const reports = new Reports()

router.get('/reports', reports.all.bind(reports))
router.get('/reports/latest', reports.latest.bind(reports))
router.get('/reports/count', reports.count.bind(reports))

export const app = new Koa()

// Each client address may burst 5 requests, and then earns one every 6 seconds.
app.use(rateLimit({ rate: '10/min', capacity: 5 }))
app.use(router.routes())
