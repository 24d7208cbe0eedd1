// One process of a fleet, driven by `startMember`. It opens its connection with its first call.
import { durableBackends, nodeCluster } from './backends.js'
import { createMemberHost } from './member-host.js'

const settings = JSON.parse(process.argv[2])
const library = await import(settings.library ?? './full-library.js')
const backend = [...durableBackends, nodeCluster].find(({ name }) => name === settings.backend)
const callAll = createMemberHost(library, () =>
  backend.store(library, backend.connect(settings.port), settings.store),
)

process.on('message', async ({ callId, options, method, argumentLists }) => {
  // The cluster store's messages use the same channel.
  if (callId === undefined) return
  try {
    process.send({ callId, results: await callAll(options, method, argumentLists) })
  } catch (error) {
    process.send({ callId, error: error.message })
  }
})
process.once('disconnect', () => process.exit())
process.send('ready')
