import { RateLimit, SkipRateLimit } from '@spillway/express'
import type { Request, Response } from 'express'

// The handlers of the class share one allowance.
@RateLimit({ name: 'reports', rate: '2/min' })
export class Reports {
  private readonly visits = [12, 30, 18]

  latest(_req: Request, res: Response): void {
    res.json({ visits: this.visits.at(-1) })
  }

  all(_req: Request, res: Response): void {
    res.json({ visits: this.visits })
  }

  @SkipRateLimit()
  count(_req: Request, res: Response): void {
    res.json({ count: this.visits.length })
  }
}
