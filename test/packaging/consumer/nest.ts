import { Controller, Get, Module } from '@nestjs/common'
import { NestFactory } from '@nestjs/core'
import { ExpressAdapter } from '@nestjs/platform-express'
import { queue, RateLimit, RateLimitService, respond, SkipRateLimit, SpillwayModule } from '@spillway/nest'

class Home {
  home() {}
}

// Written as calls, since the other apps of this project use standard decorators.
const home = Object.getOwnPropertyDescriptor(Home.prototype, 'home')!
const limit = RateLimit({ rate: '1/h', key: (req) => req.user?.id ?? 'anyone', afterGuards: true })
for (const decorator of [Get(), limit, SkipRateLimit()]) decorator(Home.prototype, 'home', home)
Controller()(Home)

export async function build() {
  class AppModule {}
  const spillway = SpillwayModule.forRootAsync({ useFactory: () => ({ rate: '5/s', onLimit: queue() }) })
  Module({ imports: [spillway], controllers: [Home] })(AppModule)
  const app = await NestFactory.create(AppModule, new ExpressAdapter(), { logger: false })
  app.get(RateLimitService).route('Home.home').stats()
  return (await app.init()).getHttpServer()
}

export const typed = () =>
  RateLimit({ key: (req: { user: { id: string } }) => req.user.id, message: (req) => req.user.id })

export const later = () =>
  RateLimit({ onLimit: respond((_req, res, decision) => res.status(503).send(decision.resetMs)) })

// @ts-expect-error Options are checked.
export const misconfigured = () => RateLimit({ ttl: 60 })
