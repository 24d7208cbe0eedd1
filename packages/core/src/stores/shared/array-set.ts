/**
 * A small insertion-ordered set for items that live for one round trip. V8 links each discarded hash table of a `Set`
 * or `Map` to its successor, which keeps every batch alive until a full garbage collection and doubles its pauses.
 */
export class ArraySet<Item> {
  private items: Item[] = []

  get size(): number {
    return this.items.length
  }

  get first(): Item | undefined {
    return this.items[0]
  }

  add(item: Item): void {
    this.items.push(item)
  }

  has(item: Item): boolean {
    return this.items.includes(item)
  }

  find(matches: (item: Item) => boolean): Item | undefined {
    return this.items.find(matches)
  }

  /** Returns whether the set contained `item`. */
  delete(item: Item): boolean {
    const index = this.items.indexOf(item)
    if (index >= 0) this.items.splice(index, 1)
    return index >= 0
  }

  clear(): void {
    this.items = []
  }

  /** Iterates over a copy, so items may be deleted during iteration. */
  [Symbol.iterator](): Iterator<Item> {
    return this.items.slice().values()
  }
}
