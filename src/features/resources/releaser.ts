import { ApiError, isNotFound } from '../../kube/errors.js';
import { show, type Named } from '../../model/object-id.js';
import type { Io } from '../../runtime/behaviour.js';
import { Task } from '../../runtime/task.js';
import { option, ORIGIN } from './api.js';
import type { Plan } from './plan.js';
import type { ResourceCaches } from './resource-caches.js';

/** Takes a ManagedResource's `origin` off the objects that have `mode: Ignore`, which are no longer its own. */
export class Releaser {
  readonly task: Task;
  private released: Plan['ignored'] | undefined;

  constructor(
    private readonly io: Io,
    private readonly caches: ResourceCaches,
    private readonly origin: string,
  ) {
    this.task = new Task(io);
  }

  reconcile({ ignored }: Plan): void {
    if (ignored.length === 0 || ignored === this.released || !this.task.free) return;
    this.task.run(this.releaseAll(ignored), () => (this.released = ignored));
  }

  private async releaseAll(objects: readonly Named[]): Promise<void> {
    for (const object of objects) {
      await this.release(object).catch((error: unknown) => {
        // An ignored object may be of a kind that Bindery has no right to.
        if (!isNotFound(error) && !(error instanceof ApiError && error.status === 403)) throw error;
      });
    }
  }

  private async release(object: Named): Promise<void> {
    const { target } = this.caches;
    const address = await target.locate(object);
    const live = address && (await target.client.get(target.preferred(address), address, { metadataOnly: true }));
    if (!address || !live || option(live.metadata, 'origin') !== this.origin) return;
    const metadata = { resourceVersion: live.metadata.resourceVersion, annotations: { [ORIGIN]: null } };
    await target.client.mergePatch(target.preferred(address), address, { metadata });
    this.io.note(`Released ${show(object)}, which is to be ignored`);
  }
}
