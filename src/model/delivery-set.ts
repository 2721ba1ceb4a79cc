import { obtain, sum } from '../util/collections.js';
import { isRecord, parseJson } from '../util/json.js';
import { markOf } from './work/names.js';

/** One object on one cluster. */
export interface Delivery {
  readonly key: string;
  readonly cluster: string;
}

/** Keeps two such sets well inside the 256 KiB that annotations may take. */
export const MOST_SET_BYTES = 90_000;
const MARK_BYTES = 9;

type Entry = [mark: string, clusters: string[]];

/**
 * Deliveries as an annotation holds them: `[{clusters, objects}]`. A group stands for each of its objects, named by
 * `markOf`, on each of its clusters.
 */
export class DeliverySet {
  private readonly clustersByMark = new Map<string, Set<string>[]>();
  private readonly groups: { clusters: string[]; objects: string }[] = [];

  /** A damaged group is skipped, which permits no removal. */
  constructor(stored: unknown) {
    for (const group of Array.isArray(stored) ? stored.filter(isRecord) : []) {
      if (!Array.isArray(group.clusters) || typeof group.objects !== 'string') continue;
      const clusters = new Set(group.clusters.map(String));
      for (const mark of group.objects.split(',')) obtain(this.clustersByMark, mark, () => []).push(clusters);
      this.groups.push({ clusters: [...clusters], objects: group.objects });
    }
  }

  /** As many of the deliveries as fit. */
  static of(deliveries: Iterable<Delivery>, maxBytes = MOST_SET_BYTES): DeliverySet {
    const clustersByKey = new Map<string, string[]>();
    for (const { key, cluster } of deliveries) obtain(clustersByKey, key, () => []).push(cluster);
    const sorted = [...clustersByKey].sort(([a], [b]) => (a < b ? -1 : 1));
    const marked = sorted.map(([key, clusters]): Entry => [markOf(key), clusters]);
    return DeliverySet.pack(marked, maxBytes);
  }

  /** As much as fits, from the earlier sets first. */
  static union(sets: readonly DeliverySet[]): DeliverySet {
    const clustersByMark = new Map<string, string[]>();
    for (const [mark, clusters] of sets.flatMap((set) => set.entries())) {
      obtain(clustersByMark, mark, () => []).push(...clusters);
    }
    return DeliverySet.pack(clustersByMark, MOST_SET_BYTES);
  }

  private static pack(clustersByMark: Iterable<Entry>, maxBytes: number): DeliverySet {
    const marksByClusters = new Map<string, string[]>();
    let bytes = 0;
    for (const [mark, clusters] of clustersByMark) {
      if (clusters.length === 0) continue;
      const group = JSON.stringify([...new Set(clusters)].sort());
      bytes += MARK_BYTES + (marksByClusters.has(group) ? 0 : group.length + 30);
      if (bytes > maxBytes) break;
      obtain(marksByClusters, group, () => []).push(mark);
    }
    const groups = [...marksByClusters].map(([list, marks]) => ({ clusters: parseJson(list), objects: marks.join() }));
    return new DeliverySet(groups);
  }

  get objects(): number {
    return this.clustersByMark.size;
  }

  /** The number of deliveries. */
  get size(): number {
    return sum([...this.clustersByMark.values()].flat(), (clusters) => clusters.size);
  }

  get bytes(): number {
    return JSON.stringify(this.groups).length;
  }

  get empty(): boolean {
    return this.groups.length === 0;
  }

  has({ key, cluster }: Delivery): boolean {
    return !this.empty && (this.clustersByMark.get(markOf(key))?.some((clusters) => clusters.has(cluster)) ?? false);
  }

  without(deliveries: readonly Delivery[]): DeliverySet {
    if (deliveries.length === 0) return this;
    const dropped = new Set(deliveries.map(({ key, cluster }) => `${markOf(key)} ${cluster}`));
    const kept = ([mark, clusters]: Entry): Entry => [mark, clusters.filter((each) => !dropped.has(`${mark} ${each}`))];
    return DeliverySet.pack(this.entries().map(kept), Infinity);
  }

  toJSON(): object {
    return this.groups;
  }

  private entries(): Entry[] {
    return [...this.clustersByMark].map(([mark, groups]) => [mark, groups.flatMap((clusters) => [...clusters])]);
  }
}
