import type { Json } from '../support/api.js';
import { matches, RESOURCES, type Change } from './model.js';

/**
 * Where a body may ever go. Watches lag by different amounts, so a policy's generations and a cluster's labels may be
 * paired in any way. A body's own labels come with it, and allow no such excuse.
 */
export class Reach {
  private readonly specs = new Map<string, Json[]>();
  private readonly clusters = new Map<string, Json[]>();

  note({ kind, id, object }: Change) {
    if (object && kind === 'BindingPolicy') remember(this.specs, id, object.spec);
    if (object && kind === 'ManagedCluster')
      remember(this.clusters, id, { metadata: { labels: object.metadata.labels } });
  }

  allows(body: Json, cluster: string): boolean {
    const selects = ({ downsync }: Json) =>
      downsync.some(
        ({ resources, objectSelectors }: Json) =>
          resources.includes(RESOURCES[body.kind]) && matches(objectSelectors, body),
      );
    const chooses = ({ clusterSelectors }: Json) =>
      this.clusters.get(cluster)?.some((version) => matches(clusterSelectors, version));
    return [...this.specs.values()].some((specs) => specs.some(selects) && specs.some(chooses));
  }
}

function remember(seen: Map<string, Json[]>, id: string, value: Json) {
  const known = seen.get(id) ?? [];
  if (!known.some((other) => JSON.stringify(other) === JSON.stringify(value))) seen.set(id, [...known, value]);
}
