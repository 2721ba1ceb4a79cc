import type { Workplace } from '../../hub/workplace.js';
import { Lane } from '../../runtime/task.js';
import { confirm } from '../../verify/confirm.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { Plan } from '../../stages/select/binding-plan.js';
import type { Claim } from '../../model/policy/compiled-policy.js';

const BATCH = 256;

/** Confirms the additions to a Binding that its writer may not take on the caches' word. */
export class BindingApprovals {
  private approved = { objects: new WeakSet<ObjectInfo>(), clusters: new Set<string>() };
  private refused = new WeakSet<ObjectInfo>();
  private readonly lane: Lane;
  private readonly pause: Lane;

  constructor(
    private readonly at: Workplace,
    onAnswer: () => void,
  ) {
    this.lane = new Lane(at.io, onAnswer);
    this.pause = new Lane(at.io, () => {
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

  ask(claim: Claim, unconfirmed: Plan['unconfirmed']): void {
    if (unconfirmed.entries.length + unconfirmed.destinations.length === 0) {
      this.pause.recover();
      return;
    }
    // The newest first, so that a fresh change does not wait for a backlog.
    const objects = unconfirmed.entries
      .map(({ object }) => object)
      .filter((object) => !this.refused.has(object))
      .slice(-BATCH);
    const clusters = this.pause.free || objects.length > 0 ? unconfirmed.destinations : [];
    if (!this.lane.free || objects.length + clusters.length === 0) return;
    const { approved } = this;
    const answers = confirm(this.at.hub, (facts) => {
      const found = facts.claim(claim.name);
      const holds = found !== 'unknown' && found.version === claim.version;
      const isCurrent = (object: ObjectInfo): boolean => {
        const read = facts.object(object);
        return typeof read !== 'string' && read.resourceVersion === object.resourceVersion;
      };
      return {
        objects: objects.map(
          (object) => holds && isCurrent(object) && claim.judgeObject(object, facts).verdict === 'yes',
        ),
        clusters: clusters.filter((cluster) => holds && claim.judgeCluster(cluster, facts) === 'yes'),
      };
    });
    this.lane.run(answers, ({ result, error }) => {
      objects.forEach((object, index) => (result.objects[index] ? approved.objects : this.refused).add(object));
      for (const cluster of result.clusters) approved.clusters.add(cluster);
      const all = result.objects.every(Boolean) && result.clusters.length === clusters.length;
      if (!all && this.pause.free) this.pause.backOff(error);
    });
  }
}
