// Text only ever enters the page as text nodes.

export function byId(id: string): HTMLElement {
  return document.getElementById(id)!
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties)
  made.append(...children)
  return made
}

/** Leaves what is unchanged alone, since a screen reader would announce it again. */
export function setText(target: Element, text: string): void {
  if (target.textContent !== text) target.textContent = text
}

export const figure = (value: number): string => value.toLocaleString()

/** Shows a list. An item keeps its element, and so the keyboard's focus, for as long as its id stays. */
export function showList<Item>(
  parent: HTMLElement,
  items: readonly Item[],
  idOf: (item: Item) => string,
  create: (item: Item) => HTMLElement,
  update: (row: HTMLElement, item: Item) => void,
): void {
  const focused = document.activeElement as HTMLElement | null
  const rows = new Map(Array.from(parent.children as Iterable<HTMLElement>, (row) => [row.dataset.id, row]))
  items.forEach((item, index) => {
    const row = rows.get(idOf(item)) ?? create(item)
    row.dataset.id = idOf(item)
    update(row, item)
    if (parent.children[index] !== row) parent.insertBefore(row, parent.children[index] ?? null)
  })
  while (parent.children.length > items.length) parent.lastElementChild!.remove()
  if (focused?.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true })
}
