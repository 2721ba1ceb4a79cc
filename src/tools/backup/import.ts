import pLimit from 'p-limit';
import { apiVersionOf, groupOf } from '../../api/identity.js';
import type { KubeObject, ObjectName, OwnerReference, ResourceType } from '../../api/object.js';
import { CRDS } from '../../api/well-known.js';
import type { KubeClient } from '../../kube/client.js';
import { hasStatus, isConflict, isNotFound, messageOf } from '../../kube/errors.js';
import { collectionPath } from '../../kube/paths.js';
import { ensureNamespace } from '../../kube/requests.js';
import { groupKind, show } from '../../model/object-id.js';
import { stripForDelivery } from '../../model/strip/strip.js';
import { obtain } from '../../util/collections.js';
import { canonicalJson } from '../../util/json.js';
import { bodyOf, forNewHub, lacksFieldOwners, omissionOf, recordedStatusOf, stageOf, type Omission } from './rules.js';
import { awaitTypes, servedTypes, type ServedTypes } from './types.js';

const MANAGER = 'bindery-import';
const CONCURRENCY = 8;

export type Outcome = 'created' | 'present' | 'failed' | Omission;

export interface ImportReport {
  readonly counts: Record<Outcome, number>;
  readonly warnings: string[];
  readonly failures: string[];
}

/** Creates the objects that the server lacks. It changes none that was there, so it can be run again. */
export async function importObjects(client: KubeClient, objects: readonly KubeObject[]): Promise<ImportReport> {
  return new Import(client, await servedTypes(client), objects).run();
}

class Import {
  private readonly report: ImportReport = {
    counts: { created: 0, present: 0, failed: 0, terminating: 0, madeAgain: 0 },
    warnings: [],
    failures: [],
  };
  /** By `nameOf`. Of an object that is given twice, the later counts. */
  private readonly saved: Map<string, KubeObject>;
  private readonly outcomes = new Map<KubeObject, Outcome>();
  private readonly namespaces = new Map<string, Promise<void>>();

  constructor(
    private readonly client: KubeClient,
    private types: ServedTypes,
    objects: readonly KubeObject[],
  ) {
    this.saved = new Map(objects.map((object) => [nameOf(object, object.metadata), object]));
  }

  async run(): Promise<ImportReport> {
    const objects = [...this.saved.values()];
    const stages = new Map<number, KubeObject[]>();
    for (const object of objects) obtain(stages, stageOf(object), () => []).push(object);

    const first = stages.get(0) ?? [];
    let waiting = await this.importReady(first);
    const crds = first.filter((object) => object.kind === CRDS.kind && this.isOnServer(object));
    const { types, problems } = await awaitTypes(this.client, objects, crds);
    this.types = types;
    this.report.failures.push(...problems);
    for (const [stage, members] of [...stages].sort(([a], [b]) => a - b)) {
      if (stage > 0) waiting = await this.importReady([...waiting, ...members]);
    }
    for (const object of waiting) this.fail(object, 'its owners own each other. Take one of the ownerReferences out');

    if (objects.some((object) => this.outcomes.get(object) === 'created' && lacksFieldOwners(object))) {
      this.report.warnings.push(
        'The backup was made without --show-managed-fields. Set any nodePort or clusterIP that you had chosen again, ' +
          'and check claims, Pods and Ingresses for defaults of the old hub, which members will now be sent.',
      );
    }
    return this.report;
  }

  /** Imports owners before their dependents. Resolves to the objects whose owners have yet to come. */
  private async importReady(objects: KubeObject[]): Promise<KubeObject[]> {
    const isReady = (object: KubeObject): boolean =>
      (object.metadata.ownerReferences ?? []).every((reference) => {
        const owner = this.savedOwner(object, reference);
        return owner === undefined || this.outcomes.has(owner);
      });
    let waiting = objects;
    for (let ready = waiting.filter(isReady); ready.length > 0; ready = waiting.filter(isReady)) {
      await pLimit(CONCURRENCY).map(ready, async (object) => {
        try {
          this.record(object, await this.importOne(object));
        } catch (error) {
          // Without an answer, every other object would only fail in the same way, and as slowly.
          if (hasStatus(error, 0, 401)) throw error;
          this.fail(object, messageOf(error).replace(/\.$/, ''));
        }
      });
      waiting = waiting.filter((object) => !this.outcomes.has(object));
    }
    return waiting;
  }

  private async importOne(saved: KubeObject): Promise<Outcome> {
    const served = this.types.get(groupKind(saved));
    const omission = served?.verbs.includes('create') === false ? 'madeAgain' : omissionOf(saved, served);
    if (omission) return omission;
    if (!served) throw new Error('the server does not serve its kind. Install its CRD, or add that to the files');
    // The object is written in the version in which it was saved.
    const type = { ...served, version: saved.apiVersion.slice(saved.apiVersion.indexOf('/') + 1) };
    const namespace = type.namespaced ? saved.metadata.namespace || 'default' : undefined;
    const at = { name: saved.metadata.name, namespace };

    const found = await this.client.get(type, at).catch((error: unknown) => {
      // A missing object is no error, so a 404 here is about the version.
      if (!isNotFound(error) || served.version === type.version) throw error;
      throw new Error(`the server does not serve ${saved.apiVersion}. Convert it to ${apiVersionOf(served)}`);
    });
    if (found) return this.revisit(type, saved, found);
    const owners = await this.ownersOf(saved, at);
    if (owners === 'terminating') return owners;
    if (namespace) await obtain(this.namespaces, namespace, () => ensureNamespace(this.client, namespace));
    try {
      const request = { body: bodyOf(saved, owners), query: { fieldManager: MANAGER } };
      await this.finish(type, saved, await this.client.request('POST', collectionPath(type, namespace), request));
      return 'created';
    } catch (error) {
      // One of the hub's own controllers made it meanwhile.
      const other = isConflict(error) ? await this.client.get(type, at) : undefined;
      if (other === undefined) throw error;
      return this.revisit(type, saved, other);
    }
  }

  private async revisit(type: ResourceType, saved: KubeObject, found: KubeObject): Promise<Outcome> {
    // An earlier run may have ended between the create and what follows it.
    if (found.metadata.managedFields?.some(({ manager }) => manager === MANAGER)) await this.finish(type, saved, found);
    const expected = forNewHub(saved, found.metadata.ownerReferences);
    if (canonicalJson(stripForDelivery(found)) !== canonicalJson(stripForDelivery(expected))) {
      this.report.warnings.push(
        `${nameOf(saved, saved.metadata)} exists and differs from the backup. It was left as it is.`,
      );
    }
    return 'present';
  }

  /** A create can set neither status nor the fields' owners, on which later applies and what members are sent depend. */
  private async finish(type: ResourceType, saved: KubeObject, made: KubeObject): Promise<void> {
    const { uid } = made.metadata;
    const patch = (body: object, subresource?: 'status'): Promise<unknown> =>
      this.client.mergePatch(type, made.metadata, body, subresource, MANAGER);
    const status = recordedStatusOf(saved);
    if (status && made.status === undefined) await patch({ metadata: { uid }, status }, 'status');
    const managedFields = saved.metadata.managedFields?.filter(({ subresource }) => subresource !== 'status');
    if (managedFields?.length) await patch({ metadata: { uid, managedFields } });
  }

  /** With their new UIDs. Under an old one, the hub's garbage collector would delete the object. */
  private async ownersOf(saved: KubeObject, at: ObjectName): Promise<OwnerReference[] | 'terminating'> {
    const owners: OwnerReference[] = [];
    for (const reference of saved.metadata.ownerReferences ?? []) {
      const type = this.types.get(groupKind(reference));
      const place = { name: reference.name, namespace: type?.namespaced ? at.namespace : undefined };
      const owner = type && (await this.client.get(type, place, { metadataOnly: true }));
      const inFiles = this.savedOwner(saved, reference);
      const outcome = inFiles && this.outcomes.get(inFiles);
      const name = nameOf(reference, place);
      if (owner) {
        owners.push({ ...reference, uid: owner.metadata.uid });
      } else if (outcome === 'failed') {
        throw new Error(`its owner ${name} was not imported`);
      } else if (!reference.controller) {
        this.report.warnings.push(`${nameOf(saved, at)} is imported without its owner ${name}, which does not exist.`);
      } else if (outcome === 'terminating') {
        return 'terminating';
      } else {
        // Without its controller, a policy could select an object that it used to skip.
        throw new Error(`its controller ${name} does not exist. Import that too, or take the ownerReference out`);
      }
    }
    return owners;
  }

  private savedOwner({ metadata: { namespace } }: KubeObject, reference: OwnerReference): KubeObject | undefined {
    const { name } = reference;
    return this.saved.get(nameOf(reference, { namespace, name })) ?? this.saved.get(nameOf(reference, { name }));
  }

  private isOnServer(object: KubeObject): boolean {
    return this.outcomes.get(object) === 'created' || this.outcomes.get(object) === 'present';
  }

  private record(object: KubeObject, outcome: Outcome): void {
    this.outcomes.set(object, outcome);
    this.report.counts[outcome] += 1;
    if (outcome !== 'terminating') return;
    this.report.warnings.push(`${nameOf(object, object.metadata)} was being deleted, and is left out.`);
  }

  private fail(object: KubeObject, cause: string): void {
    this.record(object, 'failed');
    this.report.failures.push(`${nameOf(object, object.metadata)} was not imported: ${cause}.`);
  }
}

function nameOf({ apiVersion, kind }: { apiVersion: string; kind: string }, { namespace, name }: ObjectName): string {
  const group = groupOf(apiVersion);
  return show({ kind: group ? `${kind}.${group}` : kind, namespace, name });
}
