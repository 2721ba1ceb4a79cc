import type { Io } from '../../runtime/behaviour.js';
import { LostRace, Task } from '../../runtime/task.js';
import type { ManagedResource } from './api.js';
import { readPlan, type Plan } from './plan.js';
import type { ResourceCaches } from './resource-caches.js';
import { PlanError, readResource, readSecrets, specVersionOf, versionsOf } from './sources.js';

/** Keeps one ManagedResource's plan up to date with its spec and its Secrets. */
export class Planner {
  readonly task: Task;
  /** The Secrets may have changed since they were read. */
  stale = true;
  private known: { readonly specVersion: string; readonly outcome: Plan | PlanError } | undefined;

  constructor(
    private readonly io: Io,
    private readonly caches: ResourceCaches,
    private readonly onRead: () => void,
  ) {
    this.task = new Task(io);
  }

  /** Undefined until it has been read for this version. An error stands while it is being read again. */
  outcomeFor(resource: ManagedResource): Plan | PlanError | undefined {
    const outcome = this.known?.specVersion === specVersionOf(resource) ? this.known.outcome : undefined;
    return outcome instanceof PlanError || !(this.stale || this.task.running) ? outcome : undefined;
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
        if (now instanceof PlanError && now.transient) {
          this.stale = true;
          this.task.backOff(now.message);
        } else if (now instanceof PlanError && !(before instanceof PlanError && before.message === now.message)) {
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
    const last = this.known?.outcome instanceof PlanError ? undefined : this.known?.outcome;
    const outcome = await readPlan(this.caches, resource, last).catch((error: unknown) => {
      if (error instanceof PlanError) return error;
      throw error;
    });
    return { specVersion: specVersionOf(resource), outcome };
  }
}
