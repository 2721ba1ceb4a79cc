// Dependencies as the commands see them: worked out from the hub's present workloads, and not taken from a Binding.
import { describe, type ObjectRef } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import type { Caches } from '../../cache/caches.js';
import { ReferenceCache } from '../../controllers/reference-cache.js';
import { usageFacts } from '../../controllers/usage-facts.js';
import type { Gap, ReferenceSource } from '../../model/dependencies.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import { prepare, type Manifest } from '../../model/work/manifest.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { dependenciesIn, type Dependency } from '../../stages/dependencies/resolve.js';
import { stillUsed } from '../../stages/dependencies/still-used.js';
import type { Selection } from '../../stages/select/selection.js';
import { obtain } from '../../util/collections.js';
import { someOf } from '../../util/text.js';
import type { Contents } from './contents.js';

/** What one policy's objects refer to on one cluster. */
export interface Needs {
  readonly dependencies: readonly Dependency[];
  /** Why there may be more. */
  readonly gaps: readonly string[];
  /** Those of the gaps that no read can close. */
  readonly faults: readonly string[];
}

/** Workloads, the ServiceAccounts that they name, and the dependencies: a body for each, and then its merge keys. */
export const READ_ROUNDS = 6;

const NO_NEEDS: Needs = { dependencies: [], gaps: [], faults: [] };
const UNREAD: Gap = { verdict: 'unknown', message: 'it has not been read' };
const prepared = new WeakMap<KubeObject, Manifest>();

/** References from the bodies that `contents` has. After a gap, have it read what it wants, and call `invalidate`. */
export class ReadReferences extends ReferenceCache {
  constructor(
    caches: Caches,
    private readonly contents: Contents,
  ) {
    super(caches, (object) => {
      const body = contents.bodyOf(object);
      return typeof body === 'object' ? obtain(prepared, body, () => prepare(body)) : UNREAD;
    });
  }

  protected override render(
    policy: CompiledPolicy,
    object: ObjectInfo,
    cluster: string,
    source: Manifest,
  ): Manifest | Gap {
    const result = super.render(policy, object, cluster, source);
    // The merge keys may be what it lacks, and `contents` reads those only once it has missed them itself.
    if ('verdict' in result) this.contents.rendering(object, cluster, policy);
    return result;
  }
}

export function needsOn(
  caches: Facts & { readonly references: ReferenceSource | undefined },
  { policy, entries, destinations }: Selection,
  cluster: string,
): Needs {
  const { references } = caches;
  if (policy.dependencies === undefined || references === undefined || !destinations.has(cluster)) return NO_NEEDS;
  const namespaces = new Set([...entries.values()].map(({ object }) => object.namespace));
  const found = [...namespaces].map((namespace) => references.referencesIn(policy, namespace, cluster));
  const dependencies = found.flatMap((each) => dependenciesIn(policy, each, caches));
  const unknown = dependencies.filter(({ state }) => state === 'unknown');
  const gaps = found.flatMap(({ gap }) => gap?.message ?? []);
  const faults = found.flatMap(({ gap }) => (gap?.verdict === 'broken' ? gap.message : []));
  return { dependencies, faults, gaps: [...gaps, ...unknown.map(({ ref }) => `${describe(ref)} is not known`)] };
}

/** Why a cluster keeps a dependency that nothing on the hub refers to any longer, if it does. */
export function whyStillUsed(
  caches: Caches,
  policy: CompiledPolicy,
  cluster: string,
  entry: ManifestEntry,
): string | undefined {
  if (policy.dependencies === undefined || policy.matchCluster(cluster, caches) === 'no') return undefined;
  // What it has followed may also serve another policy's workload, such as one that has moved there.
  const counts = (work: Work): boolean =>
    caches.works.isOurs(work) && (entry.followed === true || work.binding === policy.name);
  return stillUsed(entry, policy, usageFacts(caches, caches.works.inCluster(cluster).filter(counts)))?.why;
}

/** Such as "deployments.apps shop/web refers to it". */
export function whoRefers(users: readonly ObjectRef[]): string {
  const names = [...new Set(users.map(describe))].sort();
  return `${someOf(names)} ${names.length === 1 ? 'refers' : 'refer'} to it`;
}

export function describeMissing({ ref, users }: Dependency): string {
  return `${describe(ref)} is not on the hub, and ${whoRefers(users)}`;
}
