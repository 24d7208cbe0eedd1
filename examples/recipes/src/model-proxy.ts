// A proxy for a language model, limited by requests and by model tokens, which are charged as the reply streams.
import { setTimeout as sleep } from 'node:timers/promises'
import { rateLimit } from '@spillway/express'
import express, { type Express, type Request } from 'express'
import { textField } from './text-field.js'

/** Streams a reply, one model token at a time. */
export type Model = (prompt: string) => AsyncIterable<string>

const apiKeys = new Set(['demo-1', 'demo-2'])

const wordsOf = (text: string): string[] => text.match(/\S+/g) ?? []
const promptTokens = (req: Request): number => wordsOf(textField(req, 'prompt')).length

async function* standInModel(prompt: string): AsyncIterable<string> {
  for (const word of wordsOf(`You said: ${prompt}`)) yield await sleep(10, `${word} `)
}

export function modelProxyApp(model: Model = standInModel): Express {
  const usage = rateLimit({
    name: 'model',
    key: { header: 'x-api-key' },
    limits: [
      { name: 'requests', rate: '10/min' },
      { name: 'tokens', rate: '1000/day', cost: promptTokens },
    ],
  })

  const app = express()

  app.use((req, res, next) => (apiKeys.has(req.get('x-api-key') ?? '') ? next() : res.sendStatus(401)))

  app.post('/', express.json(), usage, async (req, res) => {
    res.type('text')
    for await (const token of model(textField(req, 'prompt'))) {
      // Leaving the loop stops the model: when the budget runs out, or the client hangs up.
      const { allowed } = await req.rateLimit.charge(1, 'tokens')
      if (!allowed || res.destroyed) break
      res.write(token)
    }
    res.end()
  })

  return app
}
