// Finds an app's handlers, and the limits that are declared for each.
import type { Type } from '@nestjs/common'
import { MetadataScanner, type ModulesContainer } from '@nestjs/core'
import { SpillwayError } from '@spillway/core'
import { type Declaration, getDeclarations } from './decorators.js'

/** As `ExecutionContext.getType()` names them. */
export type Kind = 'http' | 'graphql' | 'ws'

export interface PlacedLimit {
  readonly declaration: Declaration
  /** Such as `'Reports'` or `'Reports.create'`. */
  readonly route: string
  /** The subclass that inherits the limit from a base class, and so gets separate buckets. */
  readonly heir: Type | undefined
}

export interface Handler {
  readonly owner: Type
  readonly name: string
  readonly method: object
  /** One method can serve several transports. */
  readonly kinds: readonly Kind[]
  readonly skipsModule: boolean
  /** The class's limits, then the handler's. */
  readonly limits: readonly PlacedLimit[]
}

const ROOT_TYPES: unknown[] = ['Query', 'Mutation', 'Subscription']
const NOT_A_HANDLER =
  'Only a route, a root field of GraphQL or a message of a gateway can be limited. Elsewhere, call a createLimiter().'

/** The class of a factory provider's instance is known only after the factory has run. */
export function listClasses(modules: ModulesContainer): Set<Type> {
  const wrappers = [...modules.values()].flatMap((module) => [
    ...module.controllers.values(),
    ...module.providers.values(),
  ])
  const classes = wrappers.map(({ metatype, inject, instance }) =>
    inject || !metatype ? Reflect.getPrototypeOf(Object(instance) as object)?.constructor : metatype,
  )
  return new Set(classes.filter((each): each is Type => typeof each?.prototype === 'object'))
}

export function listHandlers(owner: Type): Handler[] {
  const prototypes = listPrototypes(owner)
  const onClasses = prototypes.map((prototype) => getDeclarations(prototype.constructor))
  const nearestSkip = onClasses.findIndex(({ skips }) => skips)
  const classLimits = onClasses
    .slice(0, nearestSkip < 0 ? undefined : nearestSkip + 1)
    .map(({ limits }, depth) => toPlacedLimits(limits, owner.name, depth > 0 ? owner : undefined))
    .reverse()
    .flat()

  const handlers = new MetadataScanner().getAllMethodNames(prototypes[0]!).flatMap((name) => {
    const home = prototypes.find((prototype) => Object.hasOwn(prototype, name))!
    const method = Reflect.get(home, name) as object
    const { limits, skips } = getDeclarations(home, name)
    const kinds = getKinds(owner, method)
    const route = `${owner.name}.${name}`
    if (kinds.length === 0 && limits.length > 0) throw createNotHandlerError(route)
    if (kinds.length === 0) return []
    const own = toPlacedLimits(limits, route, home === prototypes[0] ? undefined : owner)
    return {
      owner,
      name,
      method,
      kinds,
      skipsModule: skips || nearestSkip >= 0,
      limits: skips ? own : [...classLimits, ...own],
    }
  })
  if (handlers.length === 0 && classLimits.length > 0) throw createNotHandlerError(owner.name)
  return handlers
}

function toPlacedLimits(
  limits: readonly Declaration[],
  route: string,
  heir: Type | undefined,
): PlacedLimit[] {
  return limits.map((declaration) => ({ declaration, route, heir }))
}

/** The prototype of `owner` comes first. */
function listPrototypes(owner: Type): object[] {
  const prototypes: object[] = []
  for (let next = owner.prototype as object | null; next !== null; next = Reflect.getPrototypeOf(next))
    prototypes.push(next)
  return prototypes
}

function getKinds(owner: Type, method: object): Kind[] {
  const kinds: Kind[] = []
  if (Reflect.hasMetadata('path', method) && Reflect.hasMetadata('method', method)) kinds.push('http')
  if (Reflect.getMetadata('websockets:message_mapping', method)) kinds.push('ws')
  if (isRootField(owner, method)) kinds.push('graphql')
  return kinds
}

/** As in Nest, a method without a parent type has that of its class, so every method of `@Resolver('Query')` is a root field. */
function isRootField(owner: Type, method: object): boolean {
  const target = Reflect.getMetadata('graphql:resolver_type', method) ? method : owner
  return (
    ROOT_TYPES.includes(Reflect.getMetadata('graphql:resolver_type', target)) &&
    // `@Resolver(() => Subscription)` refers to an object type that only has the name of a root type.
    !Reflect.getMetadata('graphql:resolver_type_reference', target) &&
    !Reflect.getMetadata('graphql:resolve_reference', method)
  )
}

function createNotHandlerError(route: string): SpillwayError {
  return new SpillwayError('SPILLWAY_INVALID_OPTION', 'RateLimit', route, NOT_A_HANDLER)
}
