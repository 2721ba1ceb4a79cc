const NONE: ReadonlySet<never> = new Set();

/** Sets by key. An emptied set is dropped, so that memory follows the contents. */
export class SetMap<K, V> {
  private readonly sets = new Map<K, Set<V>>();

  get size(): number {
    return this.sets.size;
  }

  get(key: K): ReadonlySet<V> {
    return this.sets.get(key) ?? NONE;
  }

  keys(): Iterable<K> {
    return this.sets.keys();
  }

  add(key: K, value: V): void {
    obtain(this.sets, key, () => new Set<V>()).add(value);
  }

  clear(): void {
    this.sets.clear();
  }

  delete(key: K, value: V): void {
    const set = this.sets.get(key);
    if (set?.delete(value) && set.size === 0) this.sets.delete(key);
  }
}

type MapOrWeakMap<K, V> = { get(key: K): V | undefined; set(key: K, value: V): unknown };

export function obtain<K, V>(map: MapOrWeakMap<K, V>, key: K, make: () => V): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

export function minBy<T>(items: Iterable<T>, cost: (item: T) => number): T | undefined {
  let best: { item: T; cost: number } | undefined;
  for (const item of items) {
    const itemCost = cost(item);
    if (best === undefined || itemCost < best.cost) best = { item, cost: itemCost };
  }
  return best?.item;
}

export function sum<T>(items: Iterable<T>, amount: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += amount(item);
  return total;
}

export function compare<T extends string | number>(a: T, b: T): number {
  return Number(a > b) - Number(a < b);
}
