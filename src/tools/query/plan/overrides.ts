import { LAST_APPLIED } from '../../../api/marks.js';
import { OVERRIDES } from '../../../api/override.js';
import { POLICIES } from '../../../api/well-known.js';
import type { AnyCache } from '../../../cache/cache.js';
import type { CacheReader } from '../../../cache/caches.js';
import { validateOverride } from '../../../model/override/validate.js';
import { stringifyJson } from '../../../util/json.js';
import type { Observer } from '../observer.js';
import { isOfType, type Edit } from './edits.js';
import type { Simulation } from './simulation.js';

type OverrideCaches = CacheReader<'overrides' | 'catalog' | 'policy' | 'policyIndex'>;

/** Only if some policy names one, or would, so that other hubs need no right to them. */
export async function loadOverrides(observer: Observer, simulation: Simulation): Promise<void> {
  if ([observer, simulation].every(({ caches }) => caches.policyIndex.overriding.size === 0)) return;
  await observer.loadOptional(observer.caches.overrides);
  simulation.catchUp();
}

/**
 * Loads what the rules of any policy read, since it may share an object with these. Resolves to the caches without
 * which these cannot be planned at all.
 */
export async function loadRuleInputs(
  observer: Observer,
  simulation: Simulation,
  names: readonly string[],
): Promise<AnyCache[]> {
  const { caches } = observer;
  const versions = [caches, simulation.caches];
  if (names.length === 0 || versions.every(({ policyIndex }) => policyIndex.overriding.size === 0)) return [];
  const rules = versions.flatMap(({ policyIndex, overrides, catalog }) =>
    [...policyIndex.overriding.values()].flatMap(({ strategies }) => overrides.rulesOf(strategies.overrides, catalog)),
  );
  // Of two policies with one object, the one that delivers it already may be the one that renders it.
  const mayShare = versions.some(({ policyIndex }) => [...policyIndex.names()].length > 1);
  await Promise.all([
    rules.some((rule) => rule.expandsTemplates) && observer.load(caches.properties),
    rules.some((rule) => rule.readsNamespaces) && observer.load(caches.namespaces),
    mayShare && observer.load(caches.works),
  ]);
  return simulation.versionsOf(names).some(({ strategies }) => strategies.overrides.length > 0)
    ? [caches.overrides]
    : [];
}

/** What the webhook would say of an Override from the files, and whether a policy from them would wait for one. */
export function remarksOnOverrides(
  { ref, next, input }: Edit,
  after: OverrideCaches,
): { errors: string[]; warnings: string[] } {
  const { overrides, catalog, policyIndex } = after;
  if (isOfType(ref, POLICIES)) {
    const names = after.policy(ref.name).strategies.overrides;
    const missing = overrides.synced ? names.filter((name) => !overrides.items.has(name)) : [];
    const errors = missing.map(
      (name) => `it would wait for Override ${name}, which neither the hub nor the files have.`,
    );
    return { errors, warnings: [] };
  }
  if (!isOfType(ref, OVERRIDES)) return { errors: [], warnings: [] };
  // kubectl records the file even if nothing else changes, and only that record shows the nulls that it drops.
  const metadata = { ...next.metadata, annotations: { [LAST_APPLIED]: stringifyJson(input.manifest) } };
  const { errors, warnings } = validateOverride({ ...next, metadata }, { catalog, apiGroups: undefined });
  const isNamed = [...policyIndex.overriding.values()].some(({ strategies }) =>
    strategies.overrides.includes(ref.name),
  );
  const unused = isNamed ? [] : ['no policy names it in bindery.dev/overrides, so it has no effect.'];
  return { errors: [...errors], warnings: [...warnings, ...unused] };
}
