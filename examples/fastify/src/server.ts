import { app } from './app.js'

try {
  await app.listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 0) })
} catch (error) {
  console.error(
    `Cannot listen (${(error as Error).message}). Set PORT to another port, or to 0 for any free one.`,
  )
  process.exit(1)
}
const url = app.listeningOrigin

console.log(`Listening on ${url}`)
console.log('Five requests pass, and the sixth gets a 429:')
console.log(`  curl -i "${url}/?request=[1-6]"`)
