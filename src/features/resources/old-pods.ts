import type { KubeObject } from '../../api/object.js';
import type { KubeClient } from '../../kube/client.js';
import { hasStatus } from '../../kube/errors.js';
import { groupKind } from '../../model/object-id.js';
import { podSelectorOf } from '../../model/pod-selector.js';
import type { Io } from '../../runtime/behaviour.js';
import { Task } from '../../runtime/task.js';
import { recordsIn, valueAt } from '../../util/field-path.js';
import { count } from '../../util/text.js';

const PODS = { group: '', version: 'v1', resource: 'pods' };
/** The reasons for which a kubelet or the node controller gives a Pod up. */
const ABANDONED = /Evicted|^OutOf|NodeAffinity|NodeLost|Preempting/;

interface Count {
  /** Why the rollout is not over, if it is not. */
  readonly why: string | undefined;
  /** Of the Deployment when its Pods were listed. */
  readonly resourceVersion: string;
}

/**
 * Finds the old Pods of one ManagedResource's Deployments. A Deployment's status leaves out those that are terminating,
 * so they are listed: after each change of one that has rolled out, at each resync, and while some remain.
 */
export class OldPods {
  private readonly task: Task;
  /** Both are by UID and generation. */
  private readonly counts = new Map<string, Count>();
  private readonly asked = new Map<string, KubeObject>();

  constructor(
    io: Io,
    private readonly client: KubeClient,
    private readonly onCounted: () => void,
  ) {
    this.task = new Task(io);
  }

  /** Starts a report. What the last one did not ask about is forgotten. */
  reset(): void {
    for (const key of this.counts.keys()) if (!this.asked.has(key)) this.counts.delete(key);
    this.asked.clear();
  }

  resync(): void {
    for (const [key, { why }] of this.counts) this.counts.set(key, { why, resourceVersion: '' });
  }

  /** For an object whose own status says that it has rolled out. */
  countFor(live: KubeObject): Pick<Count, 'why'> | 'uncounted' {
    if (groupKind(live) !== 'apps/Deployment') return { why: undefined };
    const key = `${live.metadata.uid} ${live.metadata.generation}`;
    this.asked.set(key, live);
    return this.counts.get(key) ?? 'uncounted';
  }

  reconcile(): void {
    if (!this.task.free) return;
    const due = [...this.asked].filter(([key, { metadata }]) => {
      const known = this.counts.get(key);
      return known?.resourceVersion !== metadata.resourceVersion || known.why !== undefined;
    });
    if (due.length === 0) return;
    this.task.run(this.countAll(due), (found) => {
      for (const [key, each] of found) this.counts.set(key, each);
      if ([...found.values()].some(({ why }) => why !== undefined)) this.task.backOff();
      this.onCounted();
    });
  }

  private async countAll(due: readonly [string, KubeObject][]): Promise<Map<string, Count>> {
    const found = new Map<string, Count>();
    for (const [key, deployment] of due) {
      const { resourceVersion } = deployment.metadata;
      found.set(key, { why: await this.whyUnfinished(deployment), resourceVersion });
    }
    return found;
  }

  private async whyUnfinished(deployment: KubeObject): Promise<string | undefined> {
    const options = { namespace: deployment.metadata.namespace, labelSelector: podSelectorOf(deployment) };
    let running = 0;
    try {
      for await (const { items } of this.client.list(PODS, options)) running += items.filter(mayRun).length;
    } catch (error) {
      // The right to list Pods is optional, and without it the Deployment's status is all that there is.
      return hasStatus(error, 403) ? undefined : 'its Pods cannot be listed';
    }
    const surplus = running - Number(valueAt(deployment, ['spec', 'replicas']) ?? 1);
    return surplus > 0 ? `it still has ${count(surplus, 'old Pod')}` : undefined;
  }
}

/** False for a Pod that has ended or been given up, since its object may stay for long. */
function mayRun(pod: KubeObject): boolean {
  const status = (pod.status ?? {}) as { phase?: string; reason?: string; conditions?: unknown };
  const { phase, reason = '', conditions } = status;
  const isOver = recordsIn(conditions).some((each) =>
    each.type === 'DisruptionTarget' ? each.status === 'True' : each.type === 'Ready' && each.reason === 'PodCompleted',
  );
  return phase !== 'Succeeded' && phase !== 'Failed' && !ABANDONED.test(reason) && !isOver;
}
