// The ids of rows. All of this is part of the stored format, which docs/postgres.md and docs/admin.md describe.
import { hash } from 'node:crypto'
import type { BucketName } from '@spillway/core/driver'

/** 32 hex digits, so no client's text reaches SQL. JSON keeps lone surrogates apart, which UTF-8 would not. */
function getRowId(names: readonly string[]): string {
  return hash('sha256', JSON.stringify(names)).slice(0, 32)
}

export function getBucketId({ keyspace, key }: BucketName): string {
  return getRowId([keyspace, key])
}

/** A receipt is a row that holds the answer to a batch that must run only once. */
export function getReceiptId(onceId: string): string {
  return getRowId([onceId])
}

/** The first half of the ids of a board's rows, so that they lie together. */
export function getBoardId(name: string): string {
  return getRowId(['board', name, '']).slice(0, 16)
}

export function getFieldId(name: string, field: string): string {
  return getBoardId(name) + getRowId([field]).slice(0, 16)
}
