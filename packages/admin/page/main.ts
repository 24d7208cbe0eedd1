import type { LimitView, Overview, DashboardCommand, KeyStatus } from '../src/dashboard/protocol.js'
import { ask } from './ask.js'
import { propose } from './confirm.js'
import { byId, element, setText } from './dom.js'
import { liftOf, proposalOf } from './proposals.js'
import { type Handlers, showOverview, showStanding } from './render.js'

const REFRESH_MS = 2000
const STALE_MS = 7000

const adminChoice = byId('admin') as HTMLSelectElement
const ranking = byId('by') as HTMLSelectElement
const keyInput = byId('key') as HTMLInputElement

/** The limit on show, and its admin. */
let shown: { admin: number; limit: LimitView } | undefined
let wanted: string | undefined
let lookedUp: string | undefined
let updatedAt = Date.now()
let latest = 0
let timer: number | undefined

const handlers: Handlers = {
  choose: ({ id }) => show(id),
  lookUp(key) {
    keyInput.value = lookedUp = key
    void lookUp().then(() => byId('standing').focus())
  },
  act: (action, key) => propose(proposalOf(action, shown!.admin, shown!.limit, key), afterChange),
  lift: (rule) => propose(liftOf(shown!.admin, rule), afterChange),
}

function show(limit: string | undefined): void {
  wanted = limit
  lookedUp = undefined
  byId('standing').replaceChildren()
  void refresh()
}

function afterChange(): void {
  void refresh()
  void lookUp()
}

async function refresh(): Promise<void> {
  clearTimeout(timer)
  const turn = ++latest
  const admin = Math.max(0, adminChoice.selectedIndex)
  const slow = setTimeout(
    () => turn === latest && showStale('The server is slow to answer.'),
    STALE_MS - REFRESH_MS,
  )
  const view = await ask<Overview>({
    ask: 'overview',
    admin,
    limit: wanted,
    by: ranking.value as DashboardCommand['by'],
  }).catch((error: unknown) => error as Error)
  clearTimeout(slow)
  if (turn !== latest) return
  timer = setTimeout(() => document.hidden || void refresh(), REFRESH_MS)
  if (view instanceof Error) showStale(view.message)
  else showFresh(view, admin)
}

function showFresh(view: Overview, admin: number): void {
  updatedAt = Date.now()
  shown = { admin, limit: view.limits.find(({ id }) => id === view.chosen)! }
  // Until a limit has had requests, the server may yet find a better one to show.
  if (view.top.length > 0) wanted = view.chosen
  showOverview(view, shown.limit, handlers)
  document.body.classList.remove('stale')
  const outage = `The store is down. Each process goes on with the rules that it has, and changes may fail. ${view.storeError ?? ''}`
  setText(byId('trouble'), view.store === 'down' ? outage : '')
}

function showStale(reason: string): void {
  document.body.classList.add('stale')
  const age = shown && `These figures are stale: they are from ${new Date(updatedAt).toLocaleTimeString()}.`
  setText(byId('trouble'), `${age ?? 'There are no figures yet.'} ${reason}`)
}

async function lookUp(): Promise<void> {
  if (shown === undefined || lookedUp === undefined) return
  const [{ admin, limit }, key] = [shown, lookedUp]
  wanted = limit.id
  const standing = await ask<KeyStatus>({ ask: 'standing', admin, limit: limit.id, key }).catch(
    (error: unknown) => error as Error,
  )
  if (key !== lookedUp) return
  if (standing instanceof Error)
    byId('standing').replaceChildren(element('p', { className: 'refused' }, standing.message))
  else showStanding(standing, limit, handlers)
}

adminChoice.onchange = () => show(undefined)
ranking.onchange = refresh
byId('override-all').onclick = () => handlers.act('overrideAll')
byId('block-range').onclick = () => handlers.act('block')
byId('lookup').onsubmit = (event) => {
  event.preventDefault()
  handlers.lookUp(keyInput.value)
}
document.onvisibilitychange = () => document.hidden || void refresh()
void refresh()
