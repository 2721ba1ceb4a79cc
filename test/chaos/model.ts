// What a hub holds and what it should hold, worked out with none of the product's code.
import type { Json } from '../support/api.js';

/** One write to etcd. A deletion has no object. */
export interface Change {
  revision: number;
  kind: string;
  /** `name`, or `namespace/name`. */
  id: string;
  object?: Json;
}

export const RESOURCES: Record<string, string> = { ConfigMap: 'configmaps', Secret: 'secrets' };

export const keyOf = ({ kind, metadata }: Json) => `${RESOURCES[kind]}/${metadata.namespace}/${metadata.name}`;
export const isLive = (object: Json): boolean => object !== undefined && !object.metadata.deletionTimestamp;
export const marksOf = (holder: Json): string | undefined => holder?.metadata.annotations?.['bindery.dev/removing'];
export const sourceOf = (holder: Json): string | undefined => holder?.metadata.annotations?.['bindery.dev/source'];
export const manifestsOf = (work: Json): Json[] => (isLive(work) ? (work.spec.workload?.manifests ?? []) : []);
export const policyOf = (work: Json): string =>
  work.metadata.labels['transport.kubestellar.io/originOwnerReferenceBindingKey'];
export const destinationsOf = (binding: Json): string[] =>
  (binding?.spec?.destinations ?? []).map(({ clusterId }: Json) => clusterId);

/** A Binding's versions, by object key. */
export function entriesOf(binding: Json): Map<string, number> {
  const { clusterScope = [], namespaceScope = [] } = binding?.spec?.workload ?? {};
  return new Map(
    [...clusterScope, ...namespaceScope].map((entry) => [
      `${entry.resource}/${entry.namespace}/${entry.name}`,
      Number(entry.resourceVersion),
    ]),
  );
}

/** The hub at one revision. */
export class State {
  private readonly kinds = new Map<string, Map<string, Json>>();

  apply({ kind, id, object }: Change) {
    if (!this.kinds.has(kind)) this.kinds.set(kind, new Map());
    if (object) this.kinds.get(kind)!.set(id, object);
    else this.kinds.get(kind)!.delete(id);
  }

  get(kind: string, id: string): Json {
    return this.kinds.get(kind)?.get(id);
  }

  all(kind: string): Json[] {
    return [...(this.kinds.get(kind)?.values() ?? [])];
  }

  works(cluster: string): Json[] {
    return this.all('ManifestWork').filter(({ metadata }) => metadata.namespace === cluster);
  }

  /** What each policy selects. It knows the selectors that the world uses: one label set or more, no expressions. */
  selections(): { policy: Json; objects: Json[]; clusters: string[] }[] {
    const objects = Object.keys(RESOURCES).flatMap((kind) => this.all(kind));
    const selects = (clause: Json, object: Json) =>
      clause.resources.includes(RESOURCES[object.kind]) &&
      matches(clause.objectSelectors, object) &&
      matches(clause.namespaceSelectors, this.get('Namespace', object.metadata.namespace));
    return this.all('BindingPolicy')
      .filter(isLive)
      .map((policy) => ({
        policy,
        objects: objects.filter((object) => policy.spec.downsync.some((clause: Json) => selects(clause, object))),
        clusters: this.all('ManagedCluster')
          .filter((cluster) => matches(policy.spec.clusterSelectors, cluster))
          .map(({ metadata }) => metadata.name),
      }));
  }
}

function matches(selectors: Json[], object: Json): boolean {
  return selectors.some(({ matchLabels }) =>
    Object.entries(matchLabels).every(([label, value]) => object?.metadata.labels?.[label] === value),
  );
}
