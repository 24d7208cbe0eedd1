import type { CanActivate, Type } from '@nestjs/common'

export { Controller, Get, Module, Post, UseGuards } from '@nestjs/common'
export {
  type Decision,
  pass,
  RateLimit,
  RateLimitDecision,
  RateLimitService,
  SkipRateLimit,
  SpillwayModule,
} from 'spillway/nest'

export declare const Auth: Type<CanActivate>
