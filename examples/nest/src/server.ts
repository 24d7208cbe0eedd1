import { NestFactory } from '@nestjs/core'
import { AppModule } from './app.module.js'

const app = await NestFactory.create(AppModule, { logger: ['error'] })
await app.init()
try {
  await app.listen(Number(process.env.PORT ?? 0), '127.0.0.1')
} catch (error) {
  // Nest logs the system's refusals, such as a busy port, but not a PORT that is no port.
  if (error instanceof RangeError)
    console.error(`Cannot listen (${error.message}). Set PORT to another port, or to 0 for any free one.`)
  process.exit(1)
}
const url = await app.getUrl()

console.log(`Listening on ${url}`)
console.log('Five requests pass, and the sixth gets a 429:')
console.log(`  curl -i "${url}/?request=[1-6]"`)
