// What other decorators record about a method or a class.

/** `Reflect` has these only in an app that has loaded reflect-metadata. */
interface MetadataApi {
  getMetadata?(key: unknown, target: object, member?: string | symbol): unknown
  getOwnMetadata?(key: unknown, target: object): unknown
  getOwnMetadataKeys?(target: object): unknown[]
  defineMetadata?(key: unknown, value: unknown, target: object): void
}

const reflect = Reflect as MetadataApi

export function getMetadata(key: string, target: object, member?: string | symbol): unknown {
  return reflect.getMetadata?.(key, target, member)
}

export function copyMetadata(original: object, replacement: object): void {
  for (const key of reflect.getOwnMetadataKeys?.(original) ?? []) {
    reflect.defineMetadata?.(key, reflect.getOwnMetadata?.(key, original), replacement)
  }
}

/** Includes `name`, and `length`, by which Express knows an error handler. */
export function copyProperties(original: object, replacement: object): void {
  for (const key of Reflect.ownKeys(original)) {
    const descriptor = Reflect.getOwnPropertyDescriptor(original, key)
    if (descriptor && key !== 'prototype') Reflect.defineProperty(replacement, key, descriptor)
  }
}
