// A worker of node:cluster that runs its primary's commands.
import { createAdmin } from '@spillway/admin'
import { clusterStore } from '@spillway/cluster'
import { createLimiter } from '@spillway/core'

const limiter = createLimiter({ name: 'api', store: clusterStore() })
const admin = createAdmin(limiter)
const commands = { ...admin, take: limiter.take }

process.on(
  'message',
  async ({ command, args }) => command && process.send({ result: await commands[command](...args) }),
)
process.send({ result: 'ready' })
