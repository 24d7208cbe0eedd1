import type { Action, KeyView, LimitView, Overview, RuleView, KeyStatus } from '../src/dashboard/protocol.js'
import { showChart } from './chart.js'
import { byId, element, figure, setText, showList } from './dom.js'

export interface Handlers {
  choose(limit: LimitView): void
  lookUp(key: string): void
  act(action: Exclude<Action, 'lift'>, key?: string): void
  lift(rule: RuleView): void
}

const HEALTH = { local: 'Store: this process', up: 'Store: up', down: 'Store: down' }

const timeOf = (ms: number): string =>
  new Date(ms).toLocaleString([], { dateStyle: 'medium', timeStyle: 'short' })
const changeButton = (text: string, ariaLabel: string, onclick: () => void): HTMLElement =>
  element('button', { className: 'change', ariaLabel, onclick }, text)

export function showOverview(view: Overview, limit: LimitView, handlers: Handlers): void {
  document.body.classList.toggle('read-only', view.readOnly)
  document.querySelector('main')!.hidden = false
  setText(
    byId('health'),
    `${HEALTH[view.store]}${view.readOnly ? ' · Read-only' : ''} · ${new Date().toLocaleTimeString()}`,
  )
  byId('admin').hidden = view.admins.length < 2
  showList(
    byId('admin'),
    [...view.admins.keys()],
    String,
    (index) => element('option', {}, view.admins[index]!),
    () => {},
  )
  showLimits(view, handlers)
  for (const scope of document.querySelectorAll('.scope'))
    setText(scope, `${limit.name}, last 5 minutes. ${scopeOf(view)}`)
  showKeys(view.top, limit, handlers)
  showChart(view.series)
  showRules(byId('rules'), view.rules, handlers)
  setText(byId('rule-count'), ruleCountOf(view))
  byId('process').replaceChildren(
    ...view.process.map(([label, value]) =>
      element('div', {}, element('dt', {}, label), element('dd', {}, figure(value))),
    ),
  )
}

export function showStanding({ key, summary, rules }: KeyStatus, limit: LimitView, handlers: Handlers): void {
  const actions = [
    ...(limit.isCommon ? [] : [['block', 'Block'] as const]),
    ['override', 'Change its limit'] as const,
    ...(limit.kind === 'calendar' ? [['grant', 'Grant more'] as const] : []),
    ['reset', 'Reset'] as const,
  ]
  const list = element('ul', {})
  showRules(list, rules, handlers)
  byId('standing').replaceChildren(
    element('p', {}, element('b', {}, key), ` on ${limit.name}: ${summary}`),
    list,
    element(
      'div',
      { className: 'buttons' },
      ...actions.map(([action, text]) => changeButton(text, text, () => handlers.act(action, key))),
    ),
  )
}

function scopeOf({ store, storeError, processes }: Overview): string {
  if (store === 'local' || storeError !== undefined) return 'This process only.'
  return `Whole fleet: ${processes} ${processes === 1 ? 'process' : 'processes'} with traffic.`
}

function ruleCountOf({ rules, ruleCount }: Overview): string {
  if (ruleCount === 0) return 'None.'
  return ruleCount > rules.length
    ? `The latest ${rules.length} of ${figure(ruleCount)}. Look a client up to see its own.`
    : ''
}

function showLimits({ limits, chosen }: Overview, handlers: Handlers): void {
  showList(
    byId('limits'),
    limits,
    ({ id }) => id,
    (limit) =>
      element(
        'button',
        { onclick: () => handlers.choose(limit) },
        element('b', {}),
        element('small', {}),
        element('small', {}),
      ),
    (button, { id, name, route, size, allowed, refused }) => {
      button.ariaPressed = String(id === chosen)
      const texts = [
        route ? `${name} (${route})` : name,
        size,
        `${figure(allowed)} allowed, ${figure(refused)} refused`,
      ]
      texts.forEach((text, index) => setText(button.children[index]!, text))
    },
  )
}

function showKeys(keys: readonly KeyView[], limit: LimitView, handlers: Handlers): void {
  byId('no-keys').hidden = keys.length > 0
  const create = ({ key, isBlocked }: KeyView): HTMLElement => {
    const action = isBlocked
      ? element('b', {}, 'Blocked')
      : limit.isCommon
        ? ''
        : changeButton('Block', `Block ${key}`, () => handlers.act('block', key))
    const name = element(
      'th',
      { scope: 'row' },
      element('button', { onclick: () => handlers.lookUp(key) }, key),
    )
    return element('tr', {}, name, element('td', {}), element('td', {}), element('td', {}, action))
  }
  showList(
    byId('keys'),
    keys,
    ({ key, isBlocked }) => JSON.stringify([limit.id, key, isBlocked]),
    create,
    ({ children }, { allowed, refused }) => {
      setText(children[1]!, figure(allowed))
      setText(children[2]!, figure(refused))
      children[2]!.classList.toggle('refused', refused > 0)
    },
  )
}

function showRules(list: HTMLElement, rules: readonly RuleView[], handlers: Handlers): void {
  const create = (rule: RuleView): HTMLElement => {
    const { summary, note, start, end } = rule
    const times = `From ${timeOf(start)}${end === undefined ? '' : ` until ${timeOf(end)}`}`
    const text = element('div', {}, summary, element('small', {}, note ?? ''), element('small', {}, times))
    return element(
      'li',
      {},
      text,
      changeButton('Lift', `Lift: ${summary}`, () => handlers.lift(rule)),
    )
  }
  showList(
    list,
    rules,
    ({ id, end }) => `${id} ${String(end)}`,
    create,
    () => {},
  )
}
