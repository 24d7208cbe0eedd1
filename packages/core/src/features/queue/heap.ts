/** An item is in at most one heap, and stores its index so that it can be removed from any position. */
export interface HeapItem {
  /** -1 outside a heap. */
  heapIndex: number
}

export class Heap<Item extends HeapItem> {
  private readonly items: Item[] = []

  constructor(private readonly precedes: (a: Item, b: Item) => boolean) {}

  get first(): Item | undefined {
    return this.items.length === 0 ? undefined : this.items[0]
  }

  add(item: Item): void {
    this.siftItem(item, this.items.push(item) - 1)
  }

  /** Does nothing if the item is not in this heap. The item's own order may have changed since it was added. */
  remove(item: Item): void {
    const index = item.heapIndex
    if (index < 0 || this.items[index] !== item) return
    item.heapIndex = -1
    const last = this.items.pop()!
    if (last !== item) this.siftItem(last, index)
  }

  /** Call after a change of the item's order. It must be in this heap. */
  update(item: Item): void {
    this.siftItem(item, item.heapIndex)
  }

  /** Moves `item` up or down from the gap at `index` to where it belongs. */
  private siftItem(item: Item, index: number): void {
    const { items, precedes } = this
    while (index > 0) {
      const parent = (index - 1) >> 1
      if (!precedes(item, items[parent]!)) break
      this.setItem(items[parent]!, index)
      index = parent
    }
    for (let child = index * 2 + 1; child < items.length; child = index * 2 + 1) {
      if (child + 1 < items.length && precedes(items[child + 1]!, items[child]!)) child++
      if (!precedes(items[child]!, item)) break
      this.setItem(items[child]!, index)
      index = child
    }
    this.setItem(item, index)
  }

  private setItem(item: Item, index: number): void {
    this.items[index] = item
    item.heapIndex = index
  }
}
