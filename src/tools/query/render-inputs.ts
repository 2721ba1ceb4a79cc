import { OVERRIDES } from '../../api/override.js';
import type { AnyCache } from '../../cache/cache.js';
import type { CacheReader, Caches } from '../../cache/caches.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { candidatesOf } from '../../stages/render/rendering-router.js';
import type { Observer } from './observer.js';

type RuleCaches = CacheReader<'overrides' | 'catalog' | 'properties' | 'namespaces'>;

/**
 * Loads what these policies' objects are rendered with, but for the properties that the objects' own templates read.
 * Call it once their types are loaded, and again after any change. `Contents` reads the merge keys.
 */
export async function loadRenderInputs(observer: Observer, policies: readonly CompiledPolicy[]): Promise<void> {
  const { caches } = observer;
  const { overrides, policyIndex } = caches;
  const mayHaveOverrides = caches.catalog.find(OVERRIDES) !== undefined || policyIndex.overriding.size > 0;
  await Promise.all([observer.loadOptional(caches.transforms), mayHaveOverrides && observer.loadOptional(overrides)]);
  // Another policy's rendering may go into these policies' works.
  if (overrides.items.size > 0 || policyIndex.overriding.size > 0) await observer.loadOtherPolicies();
  if (policyIndex.overriding.size === 0) return;
  const sharing = new Set([...sharingWith(caches, policies), ...policyIndex.faultyOverriding]);
  const rules = [...sharing].flatMap(({ strategies }) => overrides.rulesOf(strategies.overrides, caches.catalog));
  const mayDiffer = [...sharing].some(({ name }) => policyIndex.overriding.has(name));
  await Promise.all([
    mayDiffer && observer.loadFor([...sharing]),
    // Who is delivering an object already, or has it as a dependency, shows only in the works.
    mayDiffer && observer.loadWorksOf([...sharing].map(({ name }) => name)),
    rules.some((rule) => rule.expandsTemplates) && observer.load(caches.properties),
    rules.some((rule) => rule.readsNamespaces) && observer.load(caches.namespaces),
  ]);
}

/** These policies, and every other one that the caches have and that may want one of their objects. */
function sharingWith(caches: Caches, policies: readonly CompiledPolicy[]): Set<CompiledPolicy> {
  const sharing = new Set(policies);
  for (const policy of policies)
    for (const ref of candidatesOf(caches, policy)) for (const other of caches.policiesFor(ref)) sharing.add(other);
  return sharing;
}

/** The caches that a policy's own Overrides rest on. */
export function overrideCachesFor(caches: RuleCaches, policy: CompiledPolicy): AnyCache[] {
  const rules = caches.overrides.rulesOf(policy.strategies.overrides, caches.catalog);
  return [
    ...(policy.strategies.overrides.length > 0 ? [caches.overrides] : []),
    ...(rules.some((rule) => rule.expandsTemplates) ? [caches.properties] : []),
    ...(rules.some((rule) => rule.readsNamespaces) ? [caches.namespaces] : []),
  ];
}
