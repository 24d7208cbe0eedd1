const SIZE = "Give the count and the window together, as in rate: '100/15min'."
const KEY = 'Use key: a function of the request, or { header }.'
const SKIP = 'Use skip: a function of the request, or a list of addresses and ranges.'
const HEADERS = "Use headers: 'draft-12', 'draft-8', 'draft-7', 'draft-6', 'legacy', a list, or false."
const STORE = 'Use store, such as redisStore({ client }), or leave it out to count in memory.'
const NAME = 'Use name.'
const RESPOND = 'Use onLimit: respond(handler).'
const QUEUE = 'Use onLimit: queue().'
const OUTAGE = "Use the store's onError: 'local', 'allow' or 'deny'."
const EVENT = "Listen with on('decision', listener)."
const BAN = 'Use ban: { after, within, for }.'

/** What to write instead of an option of another rate limiter. */
export const PEER_OPTIONS: ReadonlyMap<string, string> = new Map(
  Object.entries({
    windowMs: SIZE,
    timeWindow: SIZE,
    window: SIZE,
    duration: SIZE,
    max: SIZE,
    limit: SIZE,
    points: SIZE,
    ttl: SIZE,
    throttlers: 'Use limits.',
    burst: 'Use capacity.',
    keyGenerator: KEY,
    id: KEY,
    getTracker: KEY,
    generateKey: KEY,
    ipv6SubnetPrefix: 'Use ipv6Subnet.',
    skipIf: SKIP,
    ignoreUserAgents: SKIP,
    setHeaders: HEADERS,
    allowList: SKIP,
    whitelist: SKIP,
    standardHeaders: HEADERS,
    legacyHeaders: HEADERS,
    enableDraftSpec: HEADERS,
    disableHeader: HEADERS,
    addHeaders: HEADERS,
    addHeadersOnExceeding: HEADERS,
    handler: RESPOND,
    errorMessage: 'Use message.',
    errorResponseBuilder: 'Use message: (request, decision) => body.',
    throw: 'Use onLimit: respond(handler), and throw in the handler.',
    retryAfter: 'Retry-After is the true wait. To send another, set it in onLimit: respond(handler).',
    blacklist: 'Refuse those requests in a middleware before the limiter.',
    delayAfter: QUEUE,
    delayMs: QUEUE,
    passOnStoreError: OUTAGE,
    skipOnError: OUTAGE,
    insuranceLimiter: OUTAGE,
    skipSuccessfulRequests: "Use refundWhen: (status) => status < 400, or 'success' to refund only a 2xx.",
    skipFailedRequests: "Use refundWhen: 'failure'.",
    requestWasSuccessful: 'Use refundWhen: (status, request) => boolean.',
    blockDuration: BAN,
    continueExceeding: BAN,
    exponentialBackoff: BAN,
    onBanReach: "Listen with on('ban', listener).",
    statusCode: 'Use status.',
    driver: STORE,
    db: STORE,
    storage: STORE,
    binding: STORE,
    redis: 'Use store: redisStore({ client }), and name.',
    storeClient: STORE,
    cache: 'Use store: memoryStore({ maxKeys }).',
    identifier: NAME,
    namespace: NAME,
    nameSpace: "Use name, or the store's prefix.",
    keyPrefix: NAME,
    onExceeding: EVENT,
    onExceeded: EVENT,
    onLimited: EVENT,
    onLimitReached: EVENT,
    logger: "Listen with on('storeError', listener). Warnings go to process.on('warning').",
    requestPropertyName: "Read a limiter's own decision with limiter.decision(request).",
    requestStorePropertyName: "Use the middleware's peek and reset.",
    groupId: 'Make one hook with app.rateLimit(options), and give it to each route of the group.',
    hook: "Give it to Fastify's plugin. On one route, write preHandler: app.rateLimit(options).",
    validate: 'Remove it: options are always checked.',
  }),
)
