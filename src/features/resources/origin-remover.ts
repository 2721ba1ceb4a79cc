import { ignoring } from '../../kube/errors.js';
import { show, type Named } from '../../model/object-id.js';
import { Task } from '../../runtime/task.js';
import { option, ORIGIN } from './api.js';
import type { ResourceDependencies } from './dependencies.js';
import type { Plan } from './plan.js';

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
