import type { ObjectRef } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import type { Change } from '../../cache/cache.js';
import type { CacheReader, Caches } from '../../cache/caches.js';
import type { ObjectCache } from '../../cache/object-cache.js';
import { selectsAlike, type ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import { MAX_OWNER_DEPTH } from '../../model/policy/from-policy.js';
import { prepare, type Manifest } from '../../model/work/manifest.js';
import type { DirtyObject, SelectionMessage } from './selection.js';

type State = ObjectInfo | undefined;

export type SelectionListener = (policy: string, message: SelectionMessage) => void;

/**
 * Tells each policy of the changes in the caches that may alter its selection, and tells no other policy. `onDirty`
 * is called for each object that has changed, or whose owner has.
 */
export function routeSelections(caches: Caches, notify: SelectionListener, onDirty?: (ref: ObjectRef) => void): void {
  const router = new SelectionRouter(caches, notify, onDirty);
  caches.on('policy', (name) => notify(name, { type: 'policyChanged' }));
  caches.on('object', (change, cache) => router.objectChanged(change, cache));
  caches.clusters.on('change', ({ before, after }) =>
    router.clusterChanged((after ?? before)?.name ?? '', before, after),
  );
}

class SelectionRouter {
  constructor(
    private readonly caches: CacheReader<'catalog' | 'policyIndex' | 'namespaces' | 'namespaceOf' | 'objects'>,
    private readonly notify: SelectionListener,
    private readonly onDirty?: (ref: ObjectRef) => void,
  ) {}

  objectChanged({ before, after, whole }: Change<ObjectInfo>, cache: ObjectCache): void {
    const object = after ?? before;
    if (object === undefined) return;
    const dirty = { ref: object, body: after && whole && lazyBody(after, whole) };
    if (selectsAlike(before, after)) return this.route(dirty, [object]);
    this.route(dirty, [before, after]);
    if (before && before.uid !== object.uid) this.routeDependants(before.uid, cache.asOf, 0);
    this.routeDependants(object.uid, cache.asOf, 0);
    if (cache === this.caches.namespaces) this.namespaceChanged(object.name, before, after);
  }

  clusterChanged(name: string, before: State, after: State): void {
    if (selectsAlike(before, after)) return;
    const { catalog, policyIndex } = this.caches;
    const viewWith = (info: State): Facts => ({ catalog, object: () => 'unknown', cluster: () => info ?? 'absent' });
    const [then, now] = [viewWith(before), viewWith(after)];
    for (const policy of policyIndex.index.all()) {
      if (policy.matchCluster(name, then) === policy.matchCluster(name, now)) continue;
      this.notify(policy.name, { type: 'clusterChanged', key: name });
    }
  }

  /** Tells the policies that may match any of these states: those that match it, and those that matched it before. */
  private route(dirty: DirtyObject, states: readonly State[]): void {
    const namespace = this.caches.namespaceOf(dirty.ref);
    const labels = typeof namespace === 'string' ? undefined : namespace.labels;
    const policies = new Set<CompiledPolicy>();
    for (const state of states) if (state) this.caches.policyIndex.index.candidates(state, labels, policies);
    for (const { name } of policies) this.notify(name, { type: 'objectChanged', key: dirty.ref.key, ...dirty });
    this.onDirty?.(dirty.ref);
  }

  /** An object is not delivered if one of its owners is, so a change to an owner concerns its dependants too. */
  private routeDependants(owner: string, asOf: number, depth: number): void {
    for (const cache of this.caches.objects.values()) {
      for (const dependant of cache.controlledBy(owner)) {
        this.route({ ref: dependant, asOf }, [dependant]);
        if (depth < MAX_OWNER_DEPTH) this.routeDependants(dependant.uid, asOf, depth + 1);
      }
    }
  }

  private namespaceChanged(key: string, before: State, after: State): void {
    for (const { name, namespaceClass } of this.caches.policyIndex.readersOfNamespaces) {
      const classOf = (info: State): string | undefined => info && namespaceClass?.(info.labels);
      if (classOf(before) !== classOf(after)) this.notify(name, { type: 'namespaceChanged', key });
    }
  }
}

function lazyBody(of: ObjectInfo, whole: KubeObject): NonNullable<DirtyObject['body']> {
  let made: Manifest | undefined;
  return { of, make: () => (made ??= prepare(whole)) };
}
