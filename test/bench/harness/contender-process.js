// One contender's process. It says when it is ready, then answers each message with one round's result.
const [suiteUrl, spec] = process.argv.slice(2)

process.on('disconnect', () => process.exit())

const { prepare } = await import(suiteUrl)
const round = await prepare(JSON.parse(spec))

process.on('message', async (message) => message === 'round' && process.send({ result: await round() }))
process.send({ ready: true })
