import { Controller, Get, Post, Query, UnauthorizedException } from '@nestjs/common'
import { cache, type Decision, queue, RateLimit, RateLimitDecision } from '@spillway/nest'

@Controller()
export class AppController {
  private edition = 0

  @Get()
  home(@RateLimitDecision() { remaining }: Decision): object {
    return { message: 'Hello from Nest', remaining }
  }

  // Jobs start four a second. A burst waits its turn, for up to two seconds.
  @Post('jobs')
  @RateLimit({ name: 'jobs', rate: '4/s', capacity: 1, onLimit: queue({ maxWait: '2s' }) })
  job(): object {
    return { startedAt: Date.now() }
  }

  // Over the limit, a client gets its own last edition again.
  @Get('news')
  @RateLimit({ name: 'news', rate: '1/min', onLimit: cache({ maxAge: '5min' }) })
  news(): object {
    return { edition: ++this.edition }
  }

  // Only failed logins count, and the third within a quarter of an hour is refused.
  @Post('login')
  @RateLimit({ name: 'login', rate: '2/15min', refundWhen: 'success' })
  login(@Query('password') password: string): void {
    if (password !== 'sluice') throw new UnauthorizedException()
  }
}
