import { typeKey, type ObjectRef } from '../../api/identity.js';
import type { Change } from '../../cache/cache.js';
import type { Caches } from '../../cache/caches.js';
import { ALL } from '../../cache/transform-cache.js';
import { selectsAlike, type ObjectInfo } from '../../model/object-info.js';
import type { Rule } from '../../model/override/rule.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import { admits } from '../../model/policy/type-test.js';
import { Debounce, MICROTASKS } from '../../runtime/debounce.js';
import { namesOverrides } from './overriding.js';

/**
 * Emits `rendering` for each policy whose renderings may have changed through Overrides: its own, or those of another
 * policy with which it shares an object. On a hub where no policy names an Override it does nothing.
 */
export function routeRenderings(caches: Caches): void {
  const { policyIndex, overrides } = caches;
  const { overriding } = policyIndex;
  /** Policies whose objects the others must look at again. */
  const changed = new Set<CompiledPolicy>();
  const scan = new Debounce(MICROTASKS, () => {
    for (const policy of changed) {
      changed.delete(policy);
      for (const ref of candidatesOf(caches, policy)) {
        for (const { name } of caches.policiesFor(ref))
          if (name !== policy.name) caches.emit('rendering', name, ref.key);
      }
    }
  });
  const tellOthers = (policy: CompiledPolicy): void => {
    const names = policy.types.flatMap((type) => [...policyIndex.namesByType.get(typeKey(type))]);
    const isOverriding = policy.strategies.overrides.length > 0 || policy.unfrozen !== undefined;
    const mayShare = names.some((name) => name !== policy.name && (isOverriding || overriding.has(name)));
    if (!mayShare && caches.catalog.wrapped.length === 0) return;
    changed.add(policy);
    scan.schedule();
  };
  const rulesChanged = (policy: CompiledPolicy, cluster?: string): void => {
    caches.emit('rendering', policy.name, ALL, cluster);
    tellOthers(policy);
  };

  overrides.onRulesChange = (name): void => {
    for (const policy of overriding.values())
      if (name === ALL || policy.strategies.overrides.includes(name)) rulesChanged(policy);
  };
  caches.on('catalog', () => overrides.onRulesChange(ALL));
  caches.on('policy', (name, cause) => {
    const versions = [caches.policy(name), ...(cause ? [cause.earlier] : [])];
    const wasOverriding = cause && (cause.earlier.strategies.overrides.length > 0 || cause.earlier.unfrozen);
    if (overriding.size > 0 || wasOverriding) versions.forEach(tellOthers);
  });
  caches.on('cluster', clusterChanged);
  caches.on('object', ({ before, after }) => {
    if (overriding.size === 0 || !after || typeKey(after) !== 'namespaces' || selectsAlike(before, after)) return;
    for (const cache of caches.objects.values())
      for (const ref of cache.inNamespace(after.name)) sharedChanged(caches, ref);
    for (const ref of caches.envelopes.wrapped.objects()) if (ref.namespace === after.name) sharedChanged(caches, ref);
  });

  function clusterChanged(name: string, { before, after }: Change<ObjectInfo>): void {
    // Every policy starts or ends its work on a cluster that comes or goes.
    if (overriding.size === 0 || !before || !after || selectsAlike(before, after)) return;
    const viewWith = (info: ObjectInfo): Facts => ({
      catalog: caches.catalog,
      object: () => 'unknown',
      cluster: () => info,
    });
    const [then, now] = [viewWith(before), viewWith(after)];
    const differs = (test: Pick<Rule, 'matchCluster'>): boolean =>
      test.matchCluster(name, then) !== test.matchCluster(name, now);
    for (const policy of policyIndex.index.all()) {
      if (differs(policy.unfrozen ?? policy)) tellOthers(policy);
      else if (
        policy.matchCluster(name, now) === 'yes' &&
        overrides.rulesOf(policy.strategies.overrides, caches.catalog).some(differs)
      )
        rulesChanged(policy, name);
    }
  }
}

/** Tells every policy that may want the object, if one of them names an Override. */
export function sharedChanged(caches: Caches, ref: ObjectRef): void {
  const policies = [...caches.policiesFor(ref)];
  if (!policies.some((policy) => namesOverrides(caches, policy))) return;
  for (const { name } of policies) caches.emit('rendering', name, ref.key);
}

/** At least the objects that the policy selects or follows. */
export function* candidatesOf(caches: Caches, { routes, types }: CompiledPolicy): Generator<ObjectRef> {
  for (const route of routes) {
    const filter = { group: route.group, resources: route.resources && new Set(route.resources) };
    for (const type of types) if (admits(filter, type)) yield* caches.cacheOf(type)?.candidates(route) ?? [];
    for (const object of caches.envelopes.wrapped.objects()) if (admits(filter, object)) yield object;
  }
}
