// `library.js`, with the admin and the stores that need no server.
export * from './library.js'
export { createAdmin } from '@spillway/admin'
export { clusterStore } from '@spillway/cluster'
export { sqliteStore } from '@spillway/sqlite'
