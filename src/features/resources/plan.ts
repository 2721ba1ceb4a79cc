import type { Target } from '../../apply/target.js';
import { messageOf } from '../../kube/errors.js';
import { compareRevisions } from '../../kube/revision.js';
import type { DecodedManifest } from '../../kube/yaml/decode.js';
import { CRD_KIND, groupKind, idOf, nameOf, show, type Named } from '../../model/object-id.js';
import { sum } from '../../util/collections.js';
import { valueAt } from '../../util/field-path.js';
import { canonicalJson, encodedBytes } from '../../util/json.js';
import { digest } from '../../util/text.js';
import { option, type Entry, type ManagedResource } from './api.js';
import { entryFor, identifier } from './inventory.js';
import type { ResourceCaches } from './resource-caches.js';
import { shaped } from './shaping.js';
import {
  checksumOf,
  manifestsIn,
  PlanError,
  readSecrets,
  specVersionOf,
  versionsOf,
  type SourcedManifest,
} from './sources.js';

// It is stored in the ManagedResource, and etcd takes no object over 1.5 MiB.
const MAX_INVENTORY_BYTES = 2 ** 20;

export interface PlannedObject {
  readonly object: Named;
  readonly manifest: DecodedManifest;
  readonly hash: string;
  readonly entry: Entry;
}

/** What one version of a ManagedResource and its Secrets asks for. */
export interface Plan {
  readonly specVersion: string;
  readonly secretVersions: string;
  /** The newest resourceVersion of the ManagedResource and its Secrets. */
  readonly revision: string;
  readonly checksum: string;
  readonly wanted: ReadonlyMap<string, PlannedObject>;
  /** Objects of a kind that is neither served nor defined here. Each may be a running object, misspelt. */
  readonly unknown: readonly Named[];
  /** Objects with `mode: Ignore`. */
  readonly ignored: readonly Named[];
  /** Whether a manifest names the object, be it under an equivalent kind or with `mode: Ignore`. */
  mentions(object: Named): boolean;
}

/** Rejects with a PlanError. The last plan is reused if it had the same inputs and knew every kind. */
export async function readPlan(
  caches: ResourceCaches,
  resource: ManagedResource,
  last: Plan | undefined,
): Promise<Plan> {
  const secrets = await readSecrets(caches, resource);
  const [specVersion, secretVersions, checksum] = [specVersionOf(resource), versionsOf(secrets), checksumOf(secrets)];
  if (last?.specVersion === specVersion && last.checksum === checksum && last.unknown.length === 0) {
    return { ...last, secretVersions };
  }
  const found = await manifestsIn(secrets);
  const nameAsStored = await namerFor(caches.target, found);
  const identify = identifier(resource.spec);
  const mentioned = new Map<string, { where: string; hash: string }>();
  const wanted = new Map<string, PlannedObject>();
  const unknown: Named[] = [];
  const ignored: Named[] = [];
  const { forceOverwriteLabels = false, forceOverwriteAnnotations = false } = resource.spec;
  for (const { manifest: given, where } of found) {
    const placed = nameAsStored(given);
    const object = placed ?? nameOf(given);
    if (placed === undefined) unknown.push(object);
    const manifest = shaped(given, resource.spec, caches.originOf(resource.key));
    const hash = digest(canonicalJson([manifest, forceOverwriteLabels, forceOverwriteAnnotations]), 16);
    const duplicate = mentioned.get(identify(object));
    if (duplicate && duplicate.hash !== hash) {
      throw new PlanError(
        'DecodingFailed',
        `${where}: ${show(object)} differs from that in ${duplicate.where}; drop one`,
      );
    }
    mentioned.set(identify(object), { where, hash });
    if (option(manifest.metadata, 'mode') === 'Ignore') ignored.push(object);
    else wanted.set(idOf(object), { object, manifest, hash, entry: entryFor(object, manifest) });
  }
  if (sum(wanted.values(), ({ entry }) => encodedBytes(JSON.stringify(entry))) > MAX_INVENTORY_BYTES) {
    const advice = 'split them between several ManagedResources';
    throw new PlanError('ApplyFailed', `Its ${wanted.size} objects would take over 1 MiB of status; ${advice}`);
  }
  const revision = secrets
    .map(({ metadata }) => metadata.resourceVersion)
    .reduce((newest, each) => (compareRevisions(each, newest) > 0 ? each : newest), resource.resourceVersion);
  const mentions = (object: Named): boolean => mentioned.has(identify(object));
  return { specVersion, secretVersions, revision, checksum, wanted, unknown, ignored, mentions };
}

/**
 * Names each object as it will be stored: in `default` if it needs a namespace, and in none if it needs none.
 * Gives undefined for an unknown kind.
 */
async function namerFor(
  target: Target,
  found: readonly SourcedManifest[],
): Promise<(manifest: DecodedManifest) => Named | undefined> {
  const defined = new Map<string, boolean>();
  for (const { manifest } of found.filter((each) => groupKind(each.manifest) === CRD_KIND)) {
    const read = (...path: string[]): string => String(valueAt(manifest.spec, path));
    defined.set(`${read('group')}/${read('names', 'kind')}`, read('scope') !== 'Cluster');
  }
  const isNamespaced = (manifest: DecodedManifest): boolean | undefined =>
    defined.get(groupKind(manifest)) ?? target.catalog?.findKind(manifest.apiVersion, manifest.kind)?.namespaced;
  if (found.some(({ manifest }) => isNamespaced(manifest) === undefined)) {
    await target.rediscover().catch((error: unknown) => {
      throw new PlanError('ApplyFailed', messageOf(error), true);
    });
  }
  return (manifest) => {
    const [object, namespaced] = [nameOf(manifest), isNamespaced(manifest)];
    if (namespaced === undefined) return undefined;
    return { ...object, namespace: namespaced ? object.namespace || 'default' : '' };
  };
}
