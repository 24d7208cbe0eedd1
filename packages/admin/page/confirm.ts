// Every change is asked about first.
import type { DashboardCommand } from '../src/dashboard/protocol.js'
import { ask } from './ask.js'
import { byId, element, setText } from './dom.js'

export interface Field {
  /** `key`, or the name of an option. */
  readonly name: string
  readonly label: string
  readonly example?: string
  /** Values and their labels. The first is chosen. */
  readonly choices?: readonly (readonly [string, string])[]
}

export interface Proposal {
  readonly title: string
  readonly effect: string
  readonly verb: string
  readonly done: string
  readonly fields: readonly Field[]
  readonly question: DashboardCommand
}

const NOTICE_MS = 5000
const dialog = document.querySelector('dialog')!
const form = dialog.querySelector('form')!
const confirm = byId('confirm') as HTMLButtonElement
let notice: number | undefined

byId('cancel').onclick = () => dialog.close()

export function propose(
  { title, effect, verb, done, fields, question }: Proposal,
  onChanged: () => void,
): void {
  setText(byId('question'), title)
  setText(byId('effect'), effect)
  setText(byId('failure'), '')
  setText(confirm, verb)
  byId('fields').replaceChildren(...fields.map(inputOf))
  form.onsubmit = async (event) => {
    event.preventDefault()
    confirm.disabled = true
    try {
      await ask(filledIn(question))
      dialog.close()
      announce(done)
    } catch (error) {
      setText(byId('failure'), (error as Error).message)
      if (!dialog.open) announce((error as Error).message)
    }
    confirm.disabled = false
    onChanged()
  }
  dialog.showModal()
}

function filledIn(question: DashboardCommand): DashboardCommand {
  const given = [...(new FormData(form) as Iterable<[string, string]>)].filter(
    ([, value]) => value.trim() !== '',
  )
  const {
    key = question.key,
    shadow,
    ...options
  } = Object.fromEntries(given) as Partial<Record<string, string>>
  return {
    ...question,
    key,
    options: { ...(options as Record<string, string>), ...(shadow && { shadow: shadow === 'true' }) },
  }
}

function inputOf({ name, label, example = '', choices }: Field): HTMLElement {
  const input = choices
    ? element('select', { name }, ...choices.map(([value, text]) => element('option', { value }, text)))
    : element('input', { name, placeholder: example, autocomplete: 'off', autocapitalize: 'none' })
  return element('label', {}, label, input)
}

function announce(text: string): void {
  setText(byId('done'), text)
  clearTimeout(notice)
  notice = setTimeout(() => setText(byId('done'), ''), NOTICE_MS)
}
