import cluster from 'node:cluster'

/**
 * Makes a contender the primary of node:cluster, which calls `serve`, and has one worker do its rounds. The worker is
 * the contender's own script again, so it answers 'round' as the contender does.
 */
export async function inWorker(serve, prepare) {
  if (cluster.isWorker) return prepare()
  serve()
  const worker = cluster.fork().on('exit', () => process.exit(1))
  let onAnswer
  const answer = () => new Promise((resolve) => (onAnswer = resolve))
  worker.on('message', (message) => (message.ready || message.result) && onAnswer(message.result))
  await answer()
  return () => (worker.send('round'), answer())
}
