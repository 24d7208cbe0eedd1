/* global test, expect */
/* eslint-disable @typescript-eslint/no-require-imports -- Jest loads this file as CommonJS. */
const { readdirSync } = require('node:fs')
const requestTwice = require('./request-twice.cjs')

test.each(readdirSync('out').filter((file) => file.endsWith('.cjs')))(
  '%s refuses the second request',
  async (file) => expect(await requestTwice(require(`./out/${file}`))).toEqual([200, 429]),
  120_000,
)
