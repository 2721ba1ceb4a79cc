import { withConditions, type Condition } from '../../api/conditions.js';
import { runWrite, writeThrough } from '../../cache/write-through.js';
import type { Io } from '../../runtime/behaviour.js';
import { Task } from '../../runtime/task.js';
import { canonicalJson } from '../../util/json.js';
import { MANAGED_RESOURCES, OPERATION, type ManagedResource, type ResourceStatus } from './api.js';
import type { ResourceCaches } from './resource-caches.js';
import { finalizerOf, otherFinalizers } from './role.js';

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

  addFinalizer(resource: ManagedResource): void {
    const finalizers = [...(resource.metadata.finalizers ?? []), finalizerOf(this.caches.settings.class)];
    this.write(resource, { finalizers });
  }

  removeFinalizer(resource: ManagedResource): void {
    this.write(resource, { finalizers: otherFinalizers(this.caches.settings.class, resource) });
  }

  acknowledgeOperation(resource: ManagedResource): void {
    this.write(resource, { annotations: { [OPERATION]: null } });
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
    if (changed.length > 0) this.write(resource, {}, Object.fromEntries(changed));
  }

  private write(resource: ManagedResource, metadata: object, status?: ResourceStatus): void {
    const cache = this.caches.cacheOf(resource.key);
    if (cache === undefined) return;
    const patch = { metadata: { ...metadata, resourceVersion: resource.resourceVersion }, status };
    const write = this.caches.wds.mergePatch(MANAGED_RESOURCES, resource.metadata, patch, status && 'status');
    runWrite(this.task, writeThrough(cache, resource.metadata, resource, write), resource.resourceVersion);
  }
}
