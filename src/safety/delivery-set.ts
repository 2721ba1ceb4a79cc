import { isRecord } from '../kube/json.js';
import { obtain } from '../runtime/collections.js';
import { markOf } from './clearances.js';

/** One object on one cluster. */
export interface Delivery {
  readonly key: string;
  readonly cluster: string;
}

/** Keeps two such sets well inside the 256 KiB that annotations may take. */
const MOST_SET_BYTES = 90_000;
const MARK_BYTES = 9;

/**
 * Deliveries as an annotation holds them: `[{clusters, objects}]`, where each object, by its mark, leaves each
 * cluster.
 */
export class DeliverySet {
  private readonly clustersByMark = new Map<string, Set<string>[]>();
  private readonly groups: { clusters: string[]; objects: string }[] = [];

  /** What is damaged is skipped, which lets nothing go. */
  constructor(stored: unknown) {
    for (const group of Array.isArray(stored) ? stored.filter(isRecord) : []) {
      if (!Array.isArray(group.clusters) || typeof group.objects !== 'string') continue;
      const clusters = new Set(group.clusters.map(String));
      for (const mark of group.objects.split(',')) obtain(this.clustersByMark, mark, () => []).push(clusters);
      this.groups.push({ clusters: [...clusters], objects: group.objects });
    }
  }

  /** As many of the deliveries as fit. */
  static of(deliveries: Iterable<Delivery>): DeliverySet {
    const clustersByKey = new Map<string, string[]>();
    for (const { key, cluster } of deliveries) obtain(clustersByKey, key, () => []).push(cluster);
    const marksByClusters = new Map<string, string[]>();
    let bytes = 0;
    for (const [key, clusters] of [...clustersByKey].sort(([a], [b]) => (a < b ? -1 : 1))) {
      const group = JSON.stringify([...new Set(clusters)].sort());
      bytes += MARK_BYTES + (marksByClusters.has(group) ? 0 : group.length + 30);
      if (bytes > MOST_SET_BYTES) break;
      obtain(marksByClusters, group, () => []).push(markOf(key));
    }
    return new DeliverySet(
      [...marksByClusters].map(([group, marks]) => ({
        clusters: JSON.parse(group) as string[],
        objects: marks.join(','),
      })),
    );
  }

  get empty(): boolean {
    return this.groups.length === 0;
  }

  has({ key, cluster }: Delivery): boolean {
    return !this.empty && (this.clustersByMark.get(markOf(key))?.some((clusters) => clusters.has(cluster)) ?? false);
  }

  toJSON(): object {
    return this.groups;
  }
}
