import { describe, typeKey } from '../../../api/identity.js';
import { RESTART_ON_CHANGE } from '../../../api/marks.js';
import { contentOf } from '../../../model/work/manifest.js';
import { restartsOnChange } from '../../../model/work/restart-stamp.js';
import { referencesOf } from '../../../stages/dependencies/references.js';
import { SetMap } from '../../../util/collections.js';
import { someOf } from '../../../util/text.js';
import type { Observer } from '../observer.js';
import type { Planned } from './change.js';

/** A warning for each delivered workload that would restart because the data that it refers to would change. */
export async function warnOfRestarts(observer: Observer, planned: readonly Planned[]): Promise<string[]> {
  const { works, profiles } = observer.caches;
  const changed = new SetMap<string, string>();
  for (const { ref, change, delivery } of planned.filter((each) => /^(configmaps|secrets)$/.test(typeKey(each.ref)))) {
    if (delivery === undefined || delivery.createOnly) continue;
    const { manifest, previous } = delivery;
    if (previous === undefined || contentOf(previous) !== contentOf(manifest)) changed.add(change.cluster, ref.key);
  }
  if ([...changed.keys()].length === 0) return [];
  // This list may fail, since planning an update needs no right to read ManifestWorks.
  await observer.load(works);
  const restarts = new SetMap<string, string>();
  for (const { cluster, entries, terminating } of works.items.values()) {
    const keys = changed.get(cluster);
    for (const { ref, manifest, createOnly } of keys.size === 0 || terminating ? [] : entries) {
      if (createOnly || !restartsOnChange(manifest)) continue;
      const causes = referencesOf(ref, manifest, profiles).references.filter((each) => keys.has(each.ref.key));
      const why = `${someOf([...new Set(causes.map((each) => describe(each.ref)))])} would change`;
      if (causes.length > 0) restarts.add(`${describe(ref)} has ${RESTART_ON_CHANGE}, and ${why}`, cluster);
    }
  }
  return [...restarts.keys()].map((why) => `${why}, so it would restart on ${someOf([...restarts.get(why)].sort())}.`);
}
