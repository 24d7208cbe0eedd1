import { RateLimit, SkipRateLimit } from '@spillway/fastify'
import type { FastifyReply, FastifyRequest } from 'fastify'

// The handlers of the class share one allowance.
@RateLimit({ name: 'reports', rate: '2/min' })
export class Reports {
  private readonly visits = [12, 30, 18]

  latest(_request: FastifyRequest, reply: FastifyReply): void {
    void reply.send({ visits: this.visits.at(-1) })
  }

  all(_request: FastifyRequest, reply: FastifyReply): void {
    void reply.send({ visits: this.visits })
  }

  @SkipRateLimit()
  count(_request: FastifyRequest, reply: FastifyReply): void {
    void reply.send({ count: this.visits.length })
  }
}
