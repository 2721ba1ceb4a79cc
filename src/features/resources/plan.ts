import type { Target } from '../../apply/target.js';
import { messageOf } from '../../kube/errors.js';
import { compareRevisions } from '../../kube/revision.js';
import type { DecodedManifest } from '../../kube/yaml/decode.js';
import { CRD_KIND, groupKind, idOf, nameOf, show, type Named } from '../../model/object-id.js';
import type { Io } from '../../runtime/behaviour.js';
import { LostRace, Task } from '../../runtime/task.js';
import { sum } from '../../util/collections.js';
import { valueAt } from '../../util/field-path.js';
import { canonicalJson, encodedBytes } from '../../util/json.js';
import { digest } from '../../util/text.js';
import { option, type ManagedResource } from './api.js';
import { entryFor, identifier, type PlannedObject } from './inventory.js';
import type { ResourceCaches } from './resource-caches.js';
import { shaped } from './shaping.js';
import {
  checksumOf,
  manifestsIn,
  readResource,
  readSecrets,
  ReconcileError,
  specVersionOf,
  versionsOf,
} from './sources.js';

// It is stored in the ManagedResource, and etcd takes no object over 1.5 MiB.
const MAX_INVENTORY_BYTES = 2 ** 20;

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

/** Keeps one ManagedResource's plan up to date with its spec and its Secrets. */
export class Planner {
  readonly task: Task;
  /** The Secrets may have changed since they were read. */
  stale = true;
  private known: { readonly specVersion: string; readonly outcome: Plan | ReconcileError } | undefined;

  constructor(
    private readonly io: Io,
    private readonly caches: ResourceCaches,
    private readonly onRead: () => void,
  ) {
    this.task = new Task(io);
  }

  /** Undefined until it has been read for this version. An error stands while it is being read again. */
  outcomeFor(resource: ManagedResource): Plan | ReconcileError | undefined {
    const outcome = this.known?.specVersion === specVersionOf(resource) ? this.known.outcome : undefined;
    return outcome instanceof ReconcileError || !(this.stale || this.task.running) ? outcome : undefined;
  }

  isDue(resource: ManagedResource): boolean {
    return this.task.free && (this.stale || this.known?.specVersion !== specVersionOf(resource));
  }

  read(cached: ManagedResource): void {
    this.stale = false;
    this.task.run(
      this.readAll(cached),
      (known) => {
        const [before, now] = [this.known?.outcome, known?.outcome];
        this.known = known;
        if (now instanceof ReconcileError && now.transient) {
          this.stale = true;
          this.task.backOff(now.message);
        } else if (
          now instanceof ReconcileError &&
          !(before instanceof ReconcileError && before.message === now.message)
        ) {
          this.io.fail(now.message);
        }
        this.onRead();
      },
      () => (this.stale = true),
    );
  }

  /** Rejects unless consistent reads show that the ManagedResource, and the Secrets of a plan, are still the same. */
  async confirm(cached: ManagedResource | undefined, plan: Plan | undefined): Promise<void> {
    const [resource, secrets] = await Promise.all([
      cached && readResource(this.caches, cached),
      cached && plan && readSecrets(this.caches, cached, true).catch(() => undefined),
    ]);
    const sameSecrets = plan === undefined || (secrets !== undefined && versionsOf(secrets) === plan.secretVersions);
    if (resource && cached && specVersionOf(resource) === specVersionOf(cached) && sameSecrets) return;
    this.stale = true;
    throw new LostRace(undefined);
  }

  private async readAll(cached: ManagedResource): Promise<Planner['known']> {
    const resource = await readResource(this.caches, cached);
    if (resource === undefined) return undefined;
    const last = this.known?.outcome instanceof ReconcileError ? undefined : this.known?.outcome;
    const outcome = await readPlan(this.caches, resource, last).catch((error: unknown) => {
      if (error instanceof ReconcileError) return error;
      throw error;
    });
    return { specVersion: specVersionOf(resource), outcome };
  }
}

/** Rejects with a PlanError. The last plan is reused if it had the same inputs and knew every kind. */
async function readPlan(caches: ResourceCaches, resource: ManagedResource, last?: Plan): Promise<Plan> {
  const secrets = await readSecrets(caches, resource);
  const [specVersion, secretVersions, checksum] = [specVersionOf(resource), versionsOf(secrets), checksumOf(secrets)];
  if (last?.specVersion === specVersion && last.checksum === checksum && last.unknown.length === 0) {
    return { ...last, secretVersions };
  }
  const found = await manifestsIn(secrets);
  const manifests = found.map(({ manifest }) => manifest);
  const nameAsStored = await namerFor(caches.target, manifests);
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
      const message = `${where}: ${show(object)} differs from that in ${duplicate.where}; drop one`;
      throw new ReconcileError('DecodingFailed', message);
    }
    mentioned.set(identify(object), { where, hash });
    if (option(manifest.metadata, 'mode') === 'Ignore') ignored.push(object);
    else wanted.set(idOf(object), { object, manifest, hash, entry: entryFor(object, manifest) });
  }
  if (sum(wanted.values(), ({ entry }) => encodedBytes(JSON.stringify(entry))) > MAX_INVENTORY_BYTES) {
    const advice = 'split them between several ManagedResources';
    throw new ReconcileError('ApplyFailed', `Its ${wanted.size} objects would take over 1 MiB of status; ${advice}`);
  }
  const revisions = [resource, ...secrets].map(({ metadata }) => metadata.resourceVersion);
  const revision = revisions.reduce((newest, each) => (compareRevisions(each, newest) > 0 ? each : newest));
  const mentions = (object: Named): boolean => mentioned.has(identify(object));
  return { specVersion, secretVersions, revision, checksum, wanted, unknown, ignored, mentions };
}

/**
 * Names each object as it will be stored: in `default` if it needs a namespace, and in none if it needs none.
 * Gives undefined for an unknown kind.
 */
async function namerFor(
  target: Target,
  manifests: readonly DecodedManifest[],
): Promise<(manifest: DecodedManifest) => Named | undefined> {
  const defined = new Map<string, boolean>();
  for (const { spec } of manifests.filter((each) => groupKind(each) === CRD_KIND)) {
    const read = (...path: string[]): string => String(valueAt(spec, path));
    defined.set(`${read('group')}/${read('names', 'kind')}`, read('scope') !== 'Cluster');
  }
  const isNamespaced = (manifest: DecodedManifest): boolean | undefined =>
    defined.get(groupKind(manifest)) ?? target.catalog?.findKind(manifest.apiVersion, manifest.kind)?.namespaced;
  if (manifests.some((manifest) => isNamespaced(manifest) === undefined)) {
    await target.rediscover().catch((error: unknown) => {
      throw new ReconcileError('ApplyFailed', messageOf(error), true);
    });
  }
  return (manifest) => {
    const [object, namespaced] = [nameOf(manifest), isNamespaced(manifest)];
    if (namespaced === undefined) return undefined;
    return { ...object, namespace: namespaced ? object.namespace || 'default' : '' };
  };
}
