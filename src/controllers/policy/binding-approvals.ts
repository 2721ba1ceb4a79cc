import type { Workplace } from '../../hub/workplace.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { Task } from '../../runtime/task.js';
import type { Plan } from '../../stages/select/binding-plan.js';

const BATCH = 256;

/** Confirms the additions to a Binding that its writer may not take on the caches' word. */
export class BindingApprovals {
  private approved = { objects: new WeakSet<ObjectInfo>(), clusters: new Set<string>() };
  private refused = new WeakSet<ObjectInfo>();
  private readonly task: Task;
  private readonly pause: Task;

  constructor(
    private readonly at: Workplace,
    onAnswer: () => void,
  ) {
    this.task = new Task(at.io, onAnswer);
    this.pause = new Task(at.io, () => {
      this.refused = new WeakSet();
      onAnswer();
    });
  }

  get error(): string | undefined {
    return this.pause.error;
  }

  hasObject(object: ObjectInfo): boolean {
    return this.approved.objects.has(object);
  }

  hasCluster(cluster: string): boolean {
    return this.approved.clusters.has(cluster);
  }

  revoke(): void {
    this.approved = { objects: new WeakSet(), clusters: new Set() };
  }

  ask(policy: CompiledPolicy, unconfirmed: Plan['unconfirmed']): void {
    if (unconfirmed.entries.length + unconfirmed.destinations.length === 0) {
      this.pause.reset();
      return;
    }
    // The newest first, so that a fresh change does not wait for a backlog.
    const objects = unconfirmed.entries
      .map(({ object }) => object)
      .filter((object) => !this.refused.has(object))
      .slice(-BATCH);
    const clusters = this.pause.free || objects.length > 0 ? unconfirmed.destinations : [];
    if (!this.task.free || objects.length + clusters.length === 0) return;
    const { approved } = this;
    const answers = this.at.hub.verifier.confirm((facts) => {
      const found = facts.policy(policy.name);
      const holds = found !== 'unknown' && found.version === policy.version;
      const isCurrent = (object: ObjectInfo): boolean => {
        const read = facts.object(object);
        return typeof read !== 'string' && read.resourceVersion === object.resourceVersion;
      };
      return {
        objects: objects.map(
          (object) => holds && isCurrent(object) && policy.matchObject(object, facts).verdict === 'yes',
        ),
        clusters: clusters.filter((cluster) => holds && policy.matchCluster(cluster, facts) === 'yes'),
      };
    });
    this.task.run(answers, ({ result, error }) => {
      objects.forEach((object, index) => (result.objects[index] ? approved.objects : this.refused).add(object));
      for (const cluster of result.clusters) approved.clusters.add(cluster);
      const all = result.objects.every(Boolean) && result.clusters.length === clusters.length;
      if (!all && this.pause.free) this.pause.backOff(error);
    });
  }
}
