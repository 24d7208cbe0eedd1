// Several admins on one board, whose calls a test can delay and whose contents it can roll back. In fake time.
import { createAdmin } from '@spillway/admin'
import { createLimiter, memoryStore } from '@spillway/core'
import { beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest'
import { START } from './support.js'

beforeEach(() => {
  vi.useFakeTimers({ now: START })
  return () => void vi.useRealTimers()
})

const listRuleIds = async ({ admin }) => (await admin.overrides()).map(({ id }) => id)

/** Where `isSelective` is false, the driver knows only the board calls of release 0.2. */
function createFleet({ isSelective = true, skewMs = 0 } = {}) {
  const server = memoryStore({ clock: () => Date.now() + skewMs })
  const callRules = (changes) => server.board({ name: 'api/rules', changes, notAfter: Infinity })

  function addMember() {
    const member = { receivedBytes: 0, beforeCall: () => {} }
    async function board(call) {
      await member.beforeCall(call)
      const reply = server.board(isSelective ? call : { ...call, only: undefined, isConditional: false })
      member.receivedBytes += JSON.stringify(reply).length
      return { ...reply, isSelective }
    }
    const store = {
      shared: true,
      apply: async (...args) => server.apply(...args),
      board,
      stats: () => server.stats(),
    }
    member.limiter = createLimiter({ name: 'api', rate: '100/month', store })
    member.limiter.on('storeError', () => {})
    member.admin = createAdmin(member.limiter)
    onTestFinished(() => member.admin.close())
    return member
  }

  /** Returns a function that puts the board back in its present state. */
  function createSnapshot() {
    const { fields } = callRules([])
    return () => {
      callRules(callRules([]).fields.map(([field]) => [field, null]))
      callRules(fields)
    }
  }
  return { addMember, createSnapshot }
}

describe.each([true, false])('with a driver whose isSelective is %s', (isSelective) => {
  it('keeps a lift that the store has deleted, when an older snapshot returns', async () => {
    const { addMember, createSnapshot } = createFleet({ isSelective })
    const { admin } = addMember()
    const lifted = await admin.block('lifted')
    const rollBack = createSnapshot()
    await admin.lift(lifted.id)
    await vi.advanceTimersByTimeAsync(11 * 60_000)
    const { id } = await admin.block('blocked')
    rollBack()
    await vi.advanceTimersByTimeAsync(1000)
    expect(await listRuleIds(addMember())).toEqual([id])
  })

  it('keeps both rules when a new process writes to a rolled-back board first', async () => {
    const { addMember, createSnapshot } = createFleet({ isSelective })
    const { admin } = addMember()
    const ids = [(await admin.block('old')).id]
    const rollBack = createSnapshot()
    ids.push((await admin.block('lost')).id)
    rollBack()
    ids.push((await addMember().admin.block('new')).id)
    await vi.advanceTimersByTimeAsync(1000)
    expect((await listRuleIds(addMember())).toSorted()).toEqual(ids.toSorted())
  })

  it('does not restore a rule that was lifted and deleted while a process could not reach the store', async () => {
    const { addMember } = createFleet({ isSelective })
    const [operator, isolated] = [addMember(), addMember()]
    const lifted = await isolated.admin.block('lifted')
    isolated.beforeCall = () => Promise.reject(new Error('Connection refused'))
    await operator.admin.lift(lifted.id)
    await vi.advanceTimersByTimeAsync(11 * 60_000)
    const { id } = await operator.admin.block('blocked')
    isolated.beforeCall = () => {}
    expect(await listRuleIds(isolated)).toEqual([id])
  })

  it('keeps a grant lifted while another process restores it', async () => {
    const { addMember, createSnapshot } = createFleet({ isSelective })
    const [operator, restorer] = [addMember(), addMember()]
    await operator.admin.overrides()
    const rollBack = createSnapshot()
    const { id } = await operator.admin.grant('alice', { tokens: 5 })
    await restorer.admin.overrides()
    rollBack()
    restorer.beforeCall = ({ changes }) => changes.length > 0 && operator.admin.lift(id)
    await restorer.admin.overrides()
    if (!isSelective) await vi.advanceTimersByTimeAsync(1000)
    for (const member of [addMember(), restorer, operator]) expect(await listRuleIds(member)).toEqual([])
  })
})

it('reads only the rule that changed, among 10,000', async () => {
  const { addMember } = createFleet()
  const [operator, reader] = [addMember(), addMember()]
  await Promise.all(Array.from({ length: 9999 }, (_, index) => operator.admin.block(`key${index}`)))
  await reader.admin.overrides()
  operator.receivedBytes = reader.receivedBytes = 0
  await operator.admin.block('mallory')
  await vi.advanceTimersByTimeAsync(600)
  expect((await reader.limiter.peek('mallory')).allowed).toBe(false)
  expect(operator.receivedBytes + reader.receivedBytes).toBeLessThan(2000)
})

it.each([-600_000, 600_000])(
  "counts the first requests with the store's clock %i ms ahead",
  async (skewMs) => {
    const { addMember } = createFleet({ skewMs })
    const [first, second] = [addMember(), addMember()]
    await Promise.all([first.limiter.take('alice'), first.limiter.take('alice')])
    await vi.advanceTimersByTimeAsync(3000)
    for (const { admin } of [first, second])
      expect(await admin.top()).toEqual([{ key: 'alice', allowed: 2, refused: 0 }])
  },
)
