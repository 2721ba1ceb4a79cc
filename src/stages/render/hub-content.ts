import { refTo, typeKey } from '../../api/identity.js';
import type { Labels } from '../../api/object.js';
import { NAMESPACES } from '../../api/well-known.js';
import type { CacheReader } from '../../cache/caches.js';
import type { Unavailable } from '../../cache/override-cache.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import type { RevisionContent, RevisionObject, RevisionSettings } from '../../model/revision/content.js';
import { compare } from '../../util/collections.js';

type ContentCaches = Facts & CacheReader<'transforms' | 'overrides'>;

/** A revision of these objects, with the Overrides and transforms that the hub has now. It reads only the caches. */
export function hubContentOf(
  caches: ContentCaches,
  policy: CompiledPolicy,
  items: Iterable<RevisionObject>,
): RevisionContent | Unavailable {
  const objects = new Map([...items].map((item) => [item.object.key, item]));
  if (!caches.transforms.synced) return { state: 'unknown', problem: 'The CustomTransforms are not known.' };
  const transforms: Record<string, RevisionSettings['transforms'][string]> = {};
  for (const [type, object] of new Map([...objects.values()].map(({ object }) => [typeKey(object), object]))) {
    const { paths, hash, obstacle } = caches.transforms.removalsFor(object);
    if (obstacle !== undefined) return { state: 'blocked', problem: obstacle };
    const distinct = [...new Map(paths.map((path) => [JSON.stringify(path), path]))].sort(([a], [b]) => compare(a, b));
    if (hash !== '') transforms[type] = { paths: distinct.map(([, path]) => path), hash };
  }

  const names = policy.strategies.overrides;
  const named = names.length > 0 ? caches.overrides.named(names, caches.catalog) : { overrides: [], rules: [] };
  if ('problem' in named) return named;
  const faulty = named.overrides.find(({ problems }) => problems.length > 0);
  if (faulty)
    return { state: 'blocked', problem: `Override ${faulty.name} must be mended first: ${faulty.problems[0]}` };
  const overrides = names.map((name) => ({ name, spec: caches.overrides.items.get(name)?.spec }));

  const namespaces: [string, Labels][] = [];
  const tested = named.rules.some((rule) => rule.readsNamespaces) ? [...objects.values()] : [];
  for (const name of new Set(tested.flatMap(({ object }) => object.namespace || []))) {
    const found = caches.object(refTo(NAMESPACES, '', name));
    if (found === 'unknown') return { state: 'unknown', problem: `The labels of namespace ${name} are not known.` };
    if (found !== 'absent') namespaces.push([name, found.labels]);
  }
  return { objects, settings: { overrides, transforms, namespaces: Object.fromEntries(namespaces) } };
}
