import type { KubeObject } from '../../api/object.js';
import type { Claim, Facts } from '../../model/policy/compiled-policy.js';
import { MAX_OWNER_DEPTH } from '../../model/policy/from-policy.js';
import { addTouch, type Touch } from './selection.js';
import { prepare, type Manifest } from '../../model/work/manifest.js';
import type { Change } from '../../cache/cache.js';
import type { ObjectCache } from '../../cache/object-cache.js';
import { selectsAlike, type ObjectInfo } from '../../model/object-info.js';
import type { Hub } from '../../cache/caches.js';
import type { Recipients } from '../../hub/recipients.js';

type State = ObjectInfo | undefined;

/** Finds the policies whose selection a change to an object or a cluster may alter, and tells them what to judge. */
export class SelectionRouter {
  constructor(
    private readonly hub: Hub,
    private readonly to: Pick<Recipients, 'policy'>,
  ) {}

  objectChanged(cache: ObjectCache, { before, after, whole }: Change<ObjectInfo>): void {
    const object = after ?? before;
    if (object === undefined) return;
    const touch = { ref: object, body: after && whole && lazyBody(after, whole) };
    if (selectsAlike(before, after)) return this.route(touch, [object]);
    this.route(touch, [before, after]);
    if (before && before.uid !== object.uid) this.routeDependants(before.uid, cache.asOf, 0);
    this.routeDependants(object.uid, cache.asOf, 0);
    if (cache === this.hub.namespaces) this.namespaceChanged(object.name, before, after);
  }

  clusterChanged(name: string, before: State, after: State): void {
    const { catalog, claims } = this.hub;
    const viewWith = (info: State): Facts => ({ catalog, object: () => 'unknown', cluster: () => info ?? 'absent' });
    const [then, now] = [viewWith(before), viewWith(after)];
    for (const claim of claims.index.all()) {
      if (claim.judgeCluster(name, then) === claim.judgeCluster(name, now)) continue;
      this.to.policy(claim.name)?.((news) => news.clusters.add(name));
    }
  }

  /** To the claims that may match any of these states: those that match now, and those that matched before. */
  private route(touch: Touch, states: readonly State[]): void {
    const namespace = this.hub.namespaceOf(touch.ref);
    const labels = typeof namespace === 'string' ? undefined : namespace.labels;
    const claims = new Set<Claim>();
    for (const state of states) if (state) this.hub.claims.index.candidates(state, labels, claims);
    for (const claim of claims) this.to.policy(claim.name)?.((news) => addTouch(news.touches, touch));
  }

  // Whether an object travels depends on whether its owners do.
  private routeDependants(owner: string, asOf: number, depth: number): void {
    for (const cache of this.hub.objects.values()) {
      for (const dependant of cache.controlledBy(owner)) {
        this.route({ ref: dependant, asOf }, [dependant]);
        if (depth < MAX_OWNER_DEPTH) this.routeDependants(dependant.uid, asOf, depth + 1);
      }
    }
  }

  private namespaceChanged(name: string, before: State, after: State): void {
    for (const { name: claim, namespaceClass } of this.hub.claims.readersOfNamespaces) {
      const classOf = (info: State): string | undefined => info && namespaceClass?.(info.labels);
      if (classOf(before) !== classOf(after)) this.to.policy(claim)?.((news) => news.namespaces.add(name));
    }
  }
}

function lazyBody(of: ObjectInfo, whole: KubeObject): NonNullable<Touch['body']> {
  let made: Manifest | undefined;
  return { of, make: () => (made ??= prepare(whole)) };
}
