import { isSecret } from '../../../model/object-info.js';
import { PLAIN } from '../../../model/policy/modulation.js';
import { digestOf, revisionObjectOf, type RevisionObject } from '../../../model/revision/content.js';
import { prepare } from '../../../model/work/manifest.js';
import { hubContentOf } from '../../../stages/render/hub-content.js';
import type { Selection } from '../../../stages/select/selection.js';
import { needsOn } from '../dependencies.js';
import type { LagSources, Wanted } from '../lags.js';

/** The digest that a revision of the hub's present objects would have. Undefined while a body is unread or a rule is at fault. */
export function presentDigest({ caches, contents }: LagSources, selection: Selection): string | undefined {
  const wanted = new Map<string, Wanted & { readonly followed?: unknown }>();
  for (const cluster of selection.destinations.keys()) {
    const { dependencies, gaps } = needsOn(caches, selection, cluster);
    if (gaps.length > 0) return undefined;
    for (const each of dependencies) {
      if (each.state === 'followed')
        wanted.set(each.object.key, { object: each.object, modulation: PLAIN, followed: true });
    }
  }
  for (const [key, entry] of selection.entries) wanted.set(key, entry);
  // Every body is asked for before any is missed, so that one round reads them all.
  const items = [...wanted.values()].flatMap((each): RevisionObject[] => {
    if (isSecret(each.object)) return [revisionObjectOf(each, undefined)];
    const body = contents.bodyOf(each.object);
    return typeof body === 'object' ? [revisionObjectOf(each, prepare(body))] : [];
  });
  if (items.length < wanted.size) return undefined;
  const content = hubContentOf(caches, selection.policy, items);
  return 'problem' in content ? undefined : digestOf(content);
}
