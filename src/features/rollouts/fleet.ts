import type { RolloutState } from '../../api/policy-state.js';
import type { CacheReader } from '../../cache/caches.js';
import type { HealthCaches } from '../../cache/health.js';
import { isDirect } from '../../model/cluster-record.js';
import { progressing } from '../../model/health/verdict.js';
import { recordOf } from '../../model/rollout/state.js';
import { isOfTarget, runsWhenDelivered } from '../../model/work/rollout-mark.js';
import type { Work } from '../../model/work/work.js';
import { revisionHealth } from '../../stages/rollout/held.js';
import type { RolloutCluster } from '../../stages/rollout/input.js';

export type FleetCaches = HealthCaches & CacheReader<'revisions'>;

export interface ObservedCluster extends RolloutCluster {
  /** The decision that had set its target when it was observed. */
  readonly decision: number | undefined;
  /** It is not healthy, and this replica has seen it healthy with the same target. */
  readonly hasLapsed: boolean;
  /** What its works have besides the revision that it holds. */
  readonly surplus: readonly { readonly key: string; readonly runsOnce: boolean }[];
}

/** `major` may open a gate, or end a soak. `minor` can wait to be recorded. */
export type News = 'none' | 'minor' | 'major';

const NOT_HELD = progressing('NotDelivered', 'the revision is not in its ManifestWorks; see the Ready condition');

/** What one policy's clusters hold, and how it fares. It looks again only at those that have changed. */
export class Fleet {
  private readonly observed = new Map<string, ObservedCluster>();
  private readonly dirty = new Set<string>();

  constructor(
    private readonly caches: FleetCaches,
    private readonly policy: string,
  ) {}

  invalidate(cluster: string): void {
    if (this.observed.has(cluster)) this.dirty.add(cluster);
  }

  invalidateAll(): void {
    for (const name of this.observed.keys()) this.dirty.add(name);
  }

  /** The revisions may say that a cluster holds its target although none of its works has changed. */
  invalidateAwaited(): void {
    for (const [name, { holds, decision }] of this.observed) {
      if (holds === undefined && decision !== undefined) this.dirty.add(name);
    }
  }

  /** Looks at the clusters that have changed. One that cannot be told yet is looked at again next time. */
  update(state: RolloutState | undefined): News {
    let news: News = 'none';
    for (const name of this.dirty) {
      const [before, after] = [this.observed.get(name), this.observe(name, state)];
      if (news !== 'major') news = after && isHealthy(before) !== isHealthy(after) ? 'major' : 'minor';
    }
    return news;
  }

  /** Undefined while some cluster cannot be told, since to call it unhealthy would restart its soak. */
  list(destinations: readonly string[], state: RolloutState | undefined): ObservedCluster[] | undefined {
    const clusters = destinations.map((name) => {
      const known = this.observed.get(name);
      const isCurrent = known && !this.dirty.has(name) && known.decision === recordOf(state, name)?.decision;
      return isCurrent ? known : this.observe(name, state);
    });
    if (this.observed.size > destinations.length) {
      const kept = new Set(destinations);
      for (const name of this.observed.keys()) if (!kept.has(name)) this.forget(name);
    }
    return clusters.every((cluster) => cluster !== undefined) ? clusters : undefined;
  }

  private forget(name: string): void {
    this.observed.delete(name);
    this.dirty.delete(name);
  }

  private observe(name: string, state: RolloutState | undefined): ObservedCluster | undefined {
    const { caches, policy } = this;
    const cluster = caches.cluster(name);
    if (cluster === 'absent') return void this.forget(name);
    const decision = recordOf(state, name)?.decision;
    const held = decision === undefined ? undefined : caches.revisions?.holds(policy, name);
    if (cluster === 'unknown' || held === 'unknown') return undefined;
    const holds = held?.decision === decision ? held?.revision : undefined;
    const works = holds === undefined ? [] : caches.works.inMailbox(policy, name);
    const health = holds === undefined ? NOT_HELD : revisionHealth(caches, works);
    if (health.reason === 'Checking') return undefined;
    const before = this.observed.get(name);
    const wasHealthy = before !== undefined && before.decision === decision && (isHealthy(before) || before.hasLapsed);
    const observed = {
      name,
      labels: cluster.labels,
      reachable: cluster.unreachable === undefined,
      isDirect: isDirect(cluster),
      holds,
      decision,
      hasLapsed: health.state !== 'Healthy' && wasHealthy,
      health: health.state === 'Healthy' ? { ...health, since: healthySince(health, before) } : health,
      surplus: surplusIn(works),
    };
    this.observed.set(name, observed);
    this.dirty.delete(name);
    return observed;
  }
}

function isHealthy(cluster: ObservedCluster | undefined): boolean {
  return cluster?.health.state === 'Healthy';
}

/**
 * A lapse that ends before it can be recorded must still restart the soak. A pull member's is known only here. One whose
 * start was not seen may be no more than a late cache, as after a takeover.
 */
function healthySince(health: RolloutCluster['health'], before: ObservedCluster | undefined): number | undefined {
  const now = Date.now();
  const seen = before?.hasLapsed ? now : before?.health.since;
  // Another replica's clock may be ahead.
  return Math.max(seen ?? 0, Math.min(health.since ?? 0, now)) || undefined;
}

function surplusIn(works: readonly Work[]): ObservedCluster['surplus'] {
  const others = works.flatMap((work) => work.entries.filter((entry) => !isOfTarget(work, entry)));
  if (others.length === 0) return [];
  // An object that moves between two works is in both for a while.
  const needed = new Set(
    works.flatMap((work) => work.entries.flatMap((each) => (isOfTarget(work, each) ? each.ref.key : []))),
  );
  return others.flatMap(({ ref }) => (needed.has(ref.key) ? [] : { key: ref.key, runsOnce: runsWhenDelivered(ref) }));
}
