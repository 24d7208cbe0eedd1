import { RateLimit, SkipRateLimit } from '@spillway/koa'
import type { Context } from 'koa'

// The handlers of the class share one allowance.
@RateLimit({ name: 'reports', rate: '2/min' })
export class Reports {
  private readonly visits = [12, 30, 18]

  latest(ctx: Context): void {
    ctx.body = { visits: this.visits.at(-1) }
  }

  all(ctx: Context): void {
    ctx.body = { visits: this.visits }
  }

  @SkipRateLimit()
  count(ctx: Context): void {
    ctx.body = { count: this.visits.length }
  }
}
