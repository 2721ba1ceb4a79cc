// What a hub and its members hold and what they should hold, worked out with none of the product's code.
import type { Json } from '../support/api.js';

/** One write to etcd. A deletion has no object. */
export interface Change {
  revision: number;
  kind: string;
  /** `name` or `namespace/name`, or a `copyId`. */
  id: string;
  object?: Json;
  /** When the recorder read it, in ms since 1970. */
  seenAt?: number;
}

export interface Violation {
  rule:
    | 'absent'
    | 'deleted'
    | 'went back'
    | 'invented'
    | 'misdelivered'
    | 'unpatched'
    | 'misrendered'
    | 'before its gate'
    | 'unrecorded'
    | 'ran ahead'
    | 'held'
    | 'suspended'
    | 'orphan'
    | 'too early'
    | 'ran twice'
    | 'add-on gone'
    | 'overlooked'
    | 'not silent'
    | 'end state';
  text: string;
}

/** The kind of a change to one of the `RESOURCES` on a direct member. */
export const COPY = 'Copy';
export const copyId = (member: string, key: string) => `${member}/${key}`;
/** The kinds of a change to an add-on's work, and to its chart's one object on a member. No policy selects those. */
export const ADDON_WORK = 'AddonWork';
export const ADDON_COPY = 'AddonCopy';
export const addonCopyId = (member: string, addon: string) => copyId(member, `configmaps/extension-${addon}/operator`);
/** Comes before the kind of a change to anything of the staged policy's, which has rules of its own. */
export const STAGED = 'Staged';
/** The run puts this annotation on a member's object before it deletes that object itself. */
export const BY_HAND = 'example.com/deleted-by-hand';
/** The value that the run itself writes on a member. */
export const DRIFTED = btoa('drifted');

export const RESOURCES: Record<string, string> = {
  ConfigMap: 'configmaps',
  Secret: 'secrets',
  Deployment: 'deployments',
  RestoreSession: 'restoresessions',
  Database: 'databases',
};

/** The run annotates this Namespace with what it is doing, so that the history alone decides which rules apply. */
export const NOTES = 'chaos-run';
/**
 * `release-runs`: some replica may be of the release. `at-rest`: the run changes nothing, and all has been delivered.
 * `unwatched`: no replica will see the run's changes as they happen.
 */
export type Note = 'release-runs' | 'at-rest' | 'unwatched';

export const SHARD_LABEL = 'bindery.dev/shard';
export const RELEASE = 'bindery.dev/release-removals';
export const MAX_REMOVALS = 'bindery.dev/max-removals';
export const APPROVED = 'bindery.dev/approved-removals';
export const SUSPEND = 'bindery.dev/suspend';
export const ON_DELETE = 'bindery.dev/on-delete';
export const WAIT_FOR_RESTORE = 'bindery.dev/wait-for-restore';

export const COUNT_LABEL = 'kubestellar.io/executing-count';
export const SINGLETON_LABEL = 'managed-by.kubestellar.io/singletonstatus';
export const MULTI_LABEL = 'managed-by.kubestellar.io/multiwecstatus';
export const STATUS_LABELS = [COUNT_LABEL, SINGLETON_LABEL, MULTI_LABEL];

export const keyOf = ({ kind, metadata }: Json) => `${RESOURCES[kind]}/${metadata.namespace}/${metadata.name}`;
const dataOf = ({ data, spec }: Json) => data ?? spec?.template?.metadata.annotations ?? spec;
/** Every write of the world's gives an object new data, so a body names its version. */
export const editionOf = (object: Json) => `${keyOf(object)} ${JSON.stringify(dataOf(object))}`;
const isLive = (object: Json): boolean => object !== undefined && !object.metadata.deletionTimestamp;
export const annotationOf = (object: Json, name: string): string | undefined => object?.metadata.annotations?.[name];
export const marksOf = (holder: Json) => annotationOf(holder, 'bindery.dev/removing');
export const sourceOf = (holder: Json) => annotationOf(holder, 'bindery.dev/source');
export const conditionOf = (object: Json, name: string): Json =>
  object?.status?.conditions?.find(({ type }: Json) => type === name);
export const manifestsOf = (work: Json): Json[] => (isLive(work) ? (work.spec.workload?.manifests ?? []) : []);
export const policyOf = (work: Json): string =>
  work.metadata.labels?.['transport.kubestellar.io/originOwnerReferenceBindingKey'];
export const destinationsOf = (binding: Json): string[] =>
  (binding?.spec?.destinations ?? []).map(({ clusterId }: Json) => clusterId);

/** The token that a policy's condition gives for releasing an automatic hold. */
export function tokenOf(policy: Json): string | undefined {
  const { status, message = '' } = conditionOf(policy, 'RemovalsHeld') ?? {};
  return status === 'True' ? /release-removals=([\w-]+)/.exec(message)?.[1] : undefined;
}

export function bodyOf(object: Json, ignored = ['bindery.dev/managed']) {
  const labels = Object.entries(object.metadata.labels ?? {}).filter(([label]) => !ignored.includes(label));
  return { labels: Object.fromEntries(labels), data: dataOf(object) };
}

/** What the copies of a hub object should be. The labels of status return stay on the hub. */
export const wantedBodyOf = (object: Json) => bodyOf(object, STATUS_LABELS);

function inventoryOf(work: Json): { key: string; had?: string }[] {
  const rows: string[][] = JSON.parse(annotationOf(work, 'bindery.dev/inventory') ?? '[]');
  return rows.map(([, kind, namespace, name, , had]) => ({ key: keyOf({ kind, metadata: { namespace, name } }), had }));
}

/** Whether an inventory says that the member has been given this object, which runs once. */
export const hasHad = (state: State, member: string, key: string): boolean =>
  state
    .works(member)
    .flatMap(inventoryOf)
    .some((entry) => entry.key === key && entry.had);

/** Each object in a cluster's works, as a `copyId`, with a policy whose work holds it. */
export function deliveredIn(state: State): Map<string, string> {
  const deliveriesOf = (work: Json) =>
    manifestsOf(work).map((copy) => [copyId(work.metadata.namespace, keyOf(copy)), policyOf(work)] as const);
  return new Map(state.all('ManifestWork').flatMap(deliveriesOf));
}

/** Each object that these policies select for a cluster, as a `copyId`. */
export function wantedBy(selections: Selection[]): Set<string> {
  return new Set(
    selections.flatMap(({ objects, clusters }) =>
      objects.map(keyOf).flatMap((key) => clusters.map((cluster) => copyId(cluster, key))),
    ),
  );
}

/** What is in a cluster's works although no policy selects it there. */
export function unwantedIn(state: State): string[] {
  const wanted = wantedBy(state.selections());
  return [...deliveredIn(state).keys()].filter((delivery) => !wanted.has(delivery));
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

interface Selection {
  policy: Json;
  objects: Json[];
  clusters: string[];
}

/** The hub and its members at one revision. */
export class State {
  /** Copies that were created while no work held them, and that no work has taken into its inventory since. */
  readonly lateCopies = new Set<string>();
  /** Copies that only a policy with `on-delete: orphan` selected when it was deleted. */
  readonly orphans = new Set<string>();
  private readonly kinds = new Map<string, Map<string, Json>>();

  apply(change: Change) {
    const { kind, id, object } = change;
    this.noteLateness(change);
    this.noteOrphans(change);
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

  isNoted(note: Note): boolean {
    return annotationOf(this.get('Namespace', NOTES), note) === 'true';
  }

  isDirect(cluster: string): boolean {
    return this.get('ManagedCluster', cluster)?.metadata.annotations?.['bindery.dev/delivery'] === 'direct';
  }

  works(cluster: string): Json[] {
    return this.all('ManifestWork').filter(({ metadata }) => metadata.namespace === cluster);
  }

  /** What each policy selects. It knows the selectors that the world uses: one label set or more, no expressions. */
  selections(): Selection[] {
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

  private noteOrphans({ kind, id, object }: Change) {
    if (kind === COPY && !object) this.orphans.delete(id);
    const policy = kind === 'BindingPolicy' ? this.get(kind, id) : undefined;
    if (!isLive(policy) || isLive(object) || annotationOf(policy, ON_DELETE) !== 'orphan') return;
    const selections = this.selections();
    const ofOthers = wantedBy(selections.filter((each) => each.policy !== policy));
    for (const copy of wantedBy(selections)) if (!ofOthers.has(copy) && this.get(COPY, copy)) this.orphans.add(copy);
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
      for (const { key } of inventoryOf(object)) if (held.includes(key)) this.lateCopies.delete(copyId(cluster, key));
    }
  }
}

export function matches(selectors: Json[], object: Json): boolean {
  return selectors.some(({ matchLabels }) =>
    Object.entries(matchLabels).every(([label, value]) => object?.metadata.labels?.[label] === value),
  );
}
