import { refOfKey, typeKey, type GroupResource, type ObjectRef } from '../../api/identity.js';
import { keyOfChange } from '../../cache/cache.js';
import type { Caches } from '../../cache/caches.js';
import { ALL } from '../../cache/transform-cache.js';
import { hasTemplates } from '../../model/object-info.js';
import { contentsOf } from '../../model/policy/binding-spec.js';
import { asksForStatus } from '../../model/policy/modulation.js';
import type { Changed, ShardedActors } from '../../runtime/behaviour.js';
import { hasSameSpec, type CollectorCache, type CombinedCache } from './caches.js';
import type { StatusMessage } from './reconciler.js';
import type { StatusIndex } from './status-index.js';

type Sources = Readonly<{ caches: Caches; collectors: CollectorCache; combined: CombinedCache; index: StatusIndex }>;

type Recipients = Readonly<{ objects: ShardedActors<StatusMessage>; reporters: ShardedActors<Changed> }>;

/** An object has a status actor while its status is asked for, and until nothing that was written for it is left. */
export function isTracked({ caches, combined, index }: Sources, key: string): boolean {
  if (index.requestedBy.get(key).size + combined.byObject.get(key).size > 0) return true;
  return caches.cacheOf(refOfKey(key))?.reported.has(key) ?? false;
}

export function trackedKeys({ caches, combined, index }: Sources): Set<string> {
  const reported = [...caches.objects.values()].flatMap((cache) => [...cache.reported]);
  return new Set([...index.requestedBy.keys(), ...combined.byObject.keys(), ...reported]);
}

/** Turns each change in a cache into messages for the status actors that it concerns. */
export function routeChanges(sources: Sources, to: Recipients): void {
  const { caches, collectors, combined, index } = sources;
  const wake = (key: string): void => to.objects.sync(key, { type: 'inputChanged' });
  const wakeAll = (): void => {
    for (const key of trackedKeys(sources)) wake(key);
    for (const name of index.indexedVersions.keys()) index.emit('policy', name);
  };
  const wakeIfRequested = ({ key }: ObjectRef): void => {
    if (index.requestedBy.get(key).size > 0) to.objects.send(key, { type: 'inputChanged' });
  };
  const wakeWhere = (isConcerned: (key: string) => boolean): void => {
    for (const key of [...index.requestedBy.keys()].filter(isConcerned)) wake(key);
  };
  const retainIfDeliverable = (type: GroupResource): void => {
    const served = caches.catalog.find(type);
    if (served && caches.catalog.deliverable.includes(served)) index.retainType(typeKey(type));
  };

  index.on('object', wake).on('types', () => caches.emit('types'));
  caches.on('health', wakeAll).on('catalog', wakeAll);
  for (const cache of [caches.namespaces, caches.workStatuses, combined] as const) cache.on('health', wakeAll);
  caches.on('object', ({ before, after, whole }) => {
    const key = keyOfChange({ before, after });
    if (after?.reported) index.retainType(typeKey(after));
    if (!before?.reported && !isTracked(sources, key)) return;
    to.objects.sync(key, { type: 'objectChanged', object: after && whole });
  });
  // These three change what a member should hold. No work shows that while its policy is suspended or a template fails.
  caches.on('transforms', (type) => wakeWhere((key) => type === ALL || typeKey(refOfKey(key)) === type));
  caches.on('rendering', (policy, key) => {
    if (key === ALL) wakeWhere((each) => index.requestedBy.get(each).has(policy));
    else if (index.requestedBy.get(key).size > 0) wake(key);
  });
  caches.on('properties', (cluster) => {
    if (cluster === ALL) return wakeAll();
    wakeWhere((key) => {
      const object = caches.object(refOfKey(key));
      return typeof object !== 'string' && (hasTemplates(object) || caches.policyIndex.overriding.size > 0);
    });
  });
  // A policy may have changed while Bindery was down. Its Binding still says where a status may have been left.
  caches.bindings.on('change', ({ after, listed }) => {
    if (!listed || !after) return;
    for (const entry of contentsOf(after.spec).entries.values()) if (asksForStatus(entry)) retainIfDeliverable(entry);
  });
  caches.works.on('change', ({ before, after }) => {
    for (const { ref } of (after ?? before)?.entries ?? []) wakeIfRequested(ref);
  });
  caches.workStatuses.on('change', ({ before, after, listed }) => {
    for (const report of [before, after]) {
      if (report === undefined || !caches.workStatuses.isOfThisWds(report)) continue;
      if (listed) retainIfDeliverable(report.ref);
      wakeIfRequested(report.ref);
    }
  });
  combined.on('change', ({ before, after }) => {
    for (const key of new Set([before?.objectKey, after?.objectKey])) if (key !== undefined) wake(key);
  });
  collectors.on('health', () => {
    for (const name of collectors.items.keys()) to.reporters.sync(name, { type: 'changed' });
    wakeAll();
  });
  collectors.on('change', (change) => {
    const name = keyOfChange(change);
    to.reporters.sync(name, { type: 'changed' });
    if (!collectors.synced || hasSameSpec(change.before, change.after)) return;
    const isUser = (policy: string): boolean =>
      caches.policy(policy).statusRequest?.statusCollectors?.includes(name) ?? false;
    const users = [...caches.policyIndex.names()].filter(isUser);
    for (const policy of users) index.emit('policy', policy);
    if (users.length > 0) wakeWhere((key) => [...index.requestedBy.get(key)].some(isUser));
  });
}
