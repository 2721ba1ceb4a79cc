import type { KubeObject } from '../../api/object.js';
import type { Change } from '../../cache/cache.js';
import type { Hub } from '../../cache/caches.js';
import type { ObjectCache } from '../../cache/object-cache.js';
import type { Recipients } from '../../hub/recipients.js';
import { selectsAlike, type ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import { MAX_OWNER_DEPTH } from '../../model/policy/from-policy.js';
import { prepare, type Manifest } from '../../model/work/manifest.js';
import { addTouch, type Touch } from './selection.js';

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
    const { catalog, policyIndex } = this.hub;
    const viewWith = (info: State): Facts => ({ catalog, object: () => 'unknown', cluster: () => info ?? 'absent' });
    const [then, now] = [viewWith(before), viewWith(after)];
    for (const policy of policyIndex.index.all()) {
      if (policy.matchCluster(name, then) === policy.matchCluster(name, now)) continue;
      this.to.policy(policy.name)?.((news) => news.clusters.add(name));
    }
  }

  /** To the claims that may match any of these states: those that match now, and those that matched before. */
  private route(touch: Touch, states: readonly State[]): void {
    const namespace = this.hub.namespaceOf(touch.ref);
    const labels = typeof namespace === 'string' ? undefined : namespace.labels;
    const policyIndex = new Set<CompiledPolicy>();
    for (const state of states) if (state) this.hub.policyIndex.index.candidates(state, labels, policyIndex);
    for (const policy of policyIndex) this.to.policy(policy.name)?.((news) => addTouch(news.touches, touch));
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
    for (const { name: policy, namespaceClass } of this.hub.policyIndex.readersOfNamespaces) {
      const classOf = (info: State): string | undefined => info && namespaceClass?.(info.labels);
      if (classOf(before) !== classOf(after)) this.to.policy(policy)?.((news) => news.namespaces.add(name));
    }
  }
}

function lazyBody(of: ObjectInfo, whole: KubeObject): NonNullable<Touch['body']> {
  let made: Manifest | undefined;
  return { of, make: () => (made ??= prepare(whole)) };
}
