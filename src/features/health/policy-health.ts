import type { Change } from '../../cache/cache.js';
import { clusterHealth, pullHealth, workHealth, type HealthCaches, type WorstHealth } from '../../cache/health.js';
import { isDirect } from '../../model/cluster-record.js';
import type { ConditionSource, DeliveryView, Outcome } from '../../model/condition-source.js';
import { progressing, type Health } from '../../model/health/verdict.js';
import type { WorkStatus } from '../../model/status/work-status.js';
import type { WakeKey } from '../../model/wake-keys.js';
import { entryIn } from '../../model/work/packing.js';
import { isApplied, type Work } from '../../model/work/work.js';
import { obtain } from '../../util/collections.js';
import { healthOutcome } from './condition.js';

const EVERY_POLICY: WakeKey = 'health of every policy';
const changeKey = (policy: string): WakeKey => `health of ${policy}`;
const urgentKey = (policy: string): WakeKey => `health state of ${policy}`;
const NOT_YET = progressing('NotReady', 'it is not healthy yet; bindery explain says why');

/** Gives each policy its `Healthy` condition from its own works, and wakes its actor when a member has news. */
export class PolicyHealth implements ConditionSource {
  /** Each write of a status looks at all the policy's works, of which few have changed. */
  private byWork = new WeakMap<Work, WorstHealth>();
  /** By the key of a pull member's work. A failure keeps its first wording, since each new one would be a write. */
  private readonly failures = new Map<string, { readonly about: string; readonly worst: WorstHealth }>();

  constructor(
    private readonly caches: HealthCaches,
    private readonly wake: (key: WakeKey) => void,
  ) {}

  outcome(view: DeliveryView, isLate: () => boolean): Outcome | 'unknown' {
    let isChecking = false;
    const ofWork = (work: Work): WorstHealth => obtain(this.byWork, work, () => this.judge(work));
    const outcome = healthOutcome(view, (cluster) => {
      const worst = clusterHealth(this.caches, view.policy.name, cluster, ofWork);
      isChecking ||= worst.health.reason === 'Checking';
      return worst;
    });
    return isChecking && !isLate() ? 'unknown' : outcome;
  }

  wakeOn(name: string): WakeKey[] {
    return [changeKey(name), EVERY_POLICY];
  }

  urgentOn(name: string): WakeKey[] {
    return [urgentKey(name)];
  }

  /** Something that every verdict may rest on has changed. */
  invalidate(): void {
    this.forget();
    this.failures.clear();
    this.wake(EVERY_POLICY);
  }

  /** As `invalidate`, for a change of which the policies' actors hear anyway. */
  forget(): void {
    this.byWork = new WeakMap();
  }

  workChanged({ before, after }: Change<Work>): void {
    if (before && !after) this.failures.delete(before.key);
    if (!before?.health || !after?.health || before.health.size + after.health.size === 0) return;
    // After an edit the old verdicts are under the old content's hash.
    const earlier = new Map(before.health);
    const news = [...after.health.values()].filter((report) => {
      const old = earlier.get(report.content);
      earlier.delete(report.content);
      return !isSame(old, report) || old?.uid !== report.uid;
    });
    if (news.length + earlier.size === 0) return;
    const replaced = [...earlier.values()];
    const isUrgent = news.some(({ content, state }) => {
      const old = before.health?.get(content);
      if (old) return old.state !== state;
      return replaced.length > 0 ? replaced.some((each) => each.state !== state) : state === 'Failed';
    });
    this.wake(isUrgent ? urgentKey(after.binding) : changeKey(after.binding));
  }

  statusChanged({ before, after }: Change<WorkStatus>): void {
    const { caches } = this;
    const report = after ?? before;
    if (report === undefined || report.observation || !caches.workStatuses.synced) return;
    for (const work of caches.works.carriers(report.ref.key, report.cluster)) {
      const entry = entryIn(work, report.ref.key);
      if (entry === undefined || !isApplied(work, report.ref.key)) continue;
      const [old, health] = [before, after].map((each) => steady(pullHealth(caches, { work, entry }, each)));
      if (old?.state === health?.state && old?.reason === health?.reason) continue;
      this.byWork.delete(work);
      const isUrgent = before !== undefined && old?.state !== health?.state;
      this.wake(isUrgent ? urgentKey(work.binding) : changeKey(work.binding));
    }
  }

  private judge(work: Work): WorstHealth {
    const worst = workHealth(this.caches, work);
    const cluster = this.caches.cluster(work.cluster);
    if (typeof cluster === 'object' && isDirect(cluster)) return worst;
    const { ref, health } = worst;
    if (ref === undefined || health.state !== 'Failed') {
      if (health.reason !== 'NotApplied') this.failures.delete(work.key);
      return { ref, health: steady(health) };
    }
    const about = `${entryIn(work, ref.key)?.manifest.hash} ${health.reason}`;
    if (this.failures.get(work.key)?.about !== about) this.failures.set(work.key, { about, worst });
    return this.failures.get(work.key)?.worst ?? worst;
  }
}

/** A pull member's health is worked out afresh from each status, whose details must not reach the policy. */
function steady(health: Health): Health {
  return health.state === 'Progressing' ? NOT_YET : health;
}

function isSame(a: Health | undefined, b: Health | undefined): boolean {
  return a?.state === b?.state && a?.reason === b?.reason && a?.message === b?.message;
}
