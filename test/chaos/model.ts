// What a hub and its members hold and what they should hold, worked out with none of the product's code.
import type { Json } from '../support/api.js';

/** One write to etcd. A deletion has no object. */
export interface Change {
  revision: number;
  kind: string;
  /** `name` or `namespace/name`, or a `copyId`. */
  id: string;
  object?: Json;
}

export interface Violation {
  rule: 'absent' | 'deleted' | 'went back' | 'invented' | 'misdelivered' | 'ran ahead' | 'end state';
  text: string;
}

/** The kind of a change to a ConfigMap, Secret or Deployment on a direct member. */
export const COPY = 'Copy';
export const copyId = (member: string, key: string) => `${member}/${key}`;
/** The value that the run itself writes on a member. */
export const DRIFTED = btoa('drifted');

export const RESOURCES: Record<string, string> = {
  ConfigMap: 'configmaps',
  Secret: 'secrets',
  Deployment: 'deployments',
};

export const COUNT_LABEL = 'kubestellar.io/executing-count';
export const SINGLETON_LABEL = 'managed-by.kubestellar.io/singletonstatus';
export const MULTI_LABEL = 'managed-by.kubestellar.io/multiwecstatus';
export const STATUS_LABELS = [COUNT_LABEL, SINGLETON_LABEL, MULTI_LABEL];

export const keyOf = ({ kind, metadata }: Json) => `${RESOURCES[kind]}/${metadata.namespace}/${metadata.name}`;
const dataOf = ({ data, spec }: Json) => data ?? spec?.template.metadata.annotations;
/** Every write of the world's gives an object new data, so a body names its version. */
export const editionOf = (object: Json) => `${keyOf(object)} ${JSON.stringify(dataOf(object))}`;
const isLive = (object: Json): boolean => object !== undefined && !object.metadata.deletionTimestamp;
export const marksOf = (holder: Json): string | undefined => holder?.metadata.annotations?.['bindery.dev/removing'];
export const sourceOf = (holder: Json): string | undefined => holder?.metadata.annotations?.['bindery.dev/source'];
export const manifestsOf = (work: Json): Json[] => (isLive(work) ? (work.spec.workload?.manifests ?? []) : []);
export const policyOf = (work: Json): string =>
  work.metadata.labels['transport.kubestellar.io/originOwnerReferenceBindingKey'];
export const destinationsOf = (binding: Json): string[] =>
  (binding?.spec?.destinations ?? []).map(({ clusterId }: Json) => clusterId);

export function bodyOf(object: Json, ignored = ['bindery.dev/managed']) {
  const labels = Object.entries(object.metadata.labels ?? {}).filter(([label]) => !ignored.includes(label));
  return { labels: Object.fromEntries(labels), data: dataOf(object) };
}

/** What the copies of a hub object should be. The labels of status return stay on the hub. */
export const wantedBodyOf = (object: Json) => bodyOf(object, STATUS_LABELS);

function inventoryOf(work: Json): string[] {
  const rows: string[][] = JSON.parse(work.metadata.annotations?.['bindery.dev/inventory'] ?? '[]');
  return rows.map(([, kind, namespace, name]) => keyOf({ kind, metadata: { namespace, name } }));
}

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

/** The hub and its members at one revision. */
export class State {
  /** Copies that were created while no work held them, and that no work has taken into its inventory since. */
  readonly lateCopies = new Set<string>();
  private readonly kinds = new Map<string, Map<string, Json>>();

  apply(change: Change) {
    const { kind, id, object } = change;
    this.noteLateness(change);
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

  ids(kind: string): string[] {
    return [...(this.kinds.get(kind)?.keys() ?? [])];
  }

  isDirect(cluster: string): boolean {
    return this.get('ManagedCluster', cluster)?.metadata.annotations?.['bindery.dev/delivery'] === 'direct';
  }

  works(cluster: string): Json[] {
    return this.all('ManifestWork').filter(({ metadata }) => metadata.namespace === cluster);
  }

  /** What each policy selects. It knows the selectors that the world uses: one label set or more, no expressions. */
  selections(): { policy: Json; objects: Json[]; clusters: string[] }[] {
    const objects = Object.keys(RESOURCES).flatMap((kind) => this.all(kind));
    return this.all('BindingPolicy')
      .filter(isLive)
      .map((policy) => ({
        policy,
        objects: objects.filter((object) => this.clausesFor(policy, object).length > 0),
        clusters: this.all('ManagedCluster')
          .filter((cluster) => matches(policy.spec.clusterSelectors, cluster))
          .map(({ metadata }) => metadata.name),
      }));
  }

  clausesFor(policy: Json, object: Json): Json[] {
    return policy.spec.downsync.filter(
      (clause: Json) =>
        clause.resources.includes(RESOURCES[object.kind]) &&
        matches(clause.objectSelectors, object) &&
        matches(clause.namespaceSelectors, this.get('Namespace', object.metadata.namespace)),
    );
  }

  private noteLateness({ kind, id, object }: Change) {
    const cluster = id.split('/')[0]!;
    if (kind === COPY && !object) {
      this.lateCopies.delete(id);
    } else if (kind === COPY && !this.get(COPY, id)) {
      const held = this.works(cluster).flatMap(manifestsOf).map(keyOf);
      if (!held.includes(keyOf(object))) this.lateCopies.add(id);
    } else if (kind === 'ManifestWork' && object) {
      const held = manifestsOf(object).map(keyOf);
      for (const key of inventoryOf(object)) if (held.includes(key)) this.lateCopies.delete(copyId(cluster, key));
    }
  }
}

export function matches(selectors: Json[], object: Json): boolean {
  return selectors.some(({ matchLabels }) =>
    Object.entries(matchLabels).every(([label, value]) => object?.metadata.labels?.[label] === value),
  );
}
