import { withConditions, type Condition } from '../../api/conditions.js';
import { runWrite, writeThrough } from '../../cache/write-through.js';
import { ignoring } from '../../kube/errors.js';
import { show, type Named } from '../../model/object-id.js';
import type { Io } from '../../runtime/behaviour.js';
import { Task } from '../../runtime/task.js';
import { canonicalJson } from '../../util/json.js';
import { MANAGED_RESOURCES, option, ORIGIN, type ManagedResource, type ResourceStatus } from './api.js';
import type { Plan } from './plan.js';
import type { ResourceCaches, ResourceDependencies } from './resource-caches.js';

/** Writes a ManagedResource's status and finalizer, each on condition of the version that it was decided from. */
export class ResourceWriter {
  readonly task: Task;

  constructor(
    io: Io,
    private readonly caches: ResourceCaches,
    onFree: () => void,
  ) {
    this.task = new Task(io, onFree);
  }

  /** Writes nothing if the status says all this already. */
  report(resource: ManagedResource, wanted: readonly Condition[], changes: ResourceStatus = {}): void {
    const { status: stored, metadata } = resource;
    const conditions = withConditions(stored.conditions ?? [], wanted, new Date());
    const status = { ...changes, observedGeneration: metadata.generation, conditions };
    // The inventory may be large, so it is sent only if it differs.
    const changed = Object.entries(status).filter(
      ([field, value]) => canonicalJson(value) !== canonicalJson(stored[field as keyof ResourceStatus]),
    );
    if (changed.length > 0) this.patch(resource, {}, Object.fromEntries(changed));
  }

  patch(resource: ManagedResource, metadata: object, status?: ResourceStatus): void {
    const cache = this.caches.cacheOf(resource.key);
    if (cache === undefined) return;
    const patch = { metadata: { ...metadata, resourceVersion: resource.resourceVersion }, status };
    const write = this.caches.wds.mergePatch(MANAGED_RESOURCES, resource.metadata, patch, status && 'status');
    runWrite(this.task, writeThrough(cache, resource.metadata, resource, write), resource.resourceVersion);
  }
}

/** Takes a ManagedResource's `origin` off the objects that have `mode: Ignore`, since it gives them up. */
export class OriginRemover {
  readonly task: Task;
  private released: Plan['ignored'] | undefined;

  constructor(private readonly deps: ResourceDependencies) {
    this.task = new Task(deps.io);
  }

  reconcile({ ignored }: Plan): void {
    if (ignored.length === 0 || ignored === this.released || !this.task.free) return;
    this.task.run(this.releaseAll(ignored), () => (this.released = ignored));
  }

  private async releaseAll(objects: readonly Named[]): Promise<void> {
    // An ignored object may be of a kind that Bindery has no right to.
    for (const object of objects) await this.release(object).catch(ignoring(403, 404));
  }

  private async release(object: Named): Promise<void> {
    const { caches, io, name } = this.deps;
    const { target } = caches;
    const address = await target.locate(object);
    const live = address && (await target.client.get(target.preferred(address), address, { metadataOnly: true }));
    if (!address || !live || option(live.metadata, 'origin') !== caches.originOf(name)) return;
    const metadata = { resourceVersion: live.metadata.resourceVersion, annotations: { [ORIGIN]: null } };
    await target.client.mergePatch(target.preferred(address), address, { metadata });
    io.note(`Released ${show(object)}, which is to be ignored`);
  }
}
