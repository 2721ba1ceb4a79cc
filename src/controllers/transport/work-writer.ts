import { BINDING_LABEL, WDS_LABEL } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import { WORKS } from '../../api/well-known.js';
import { createWithNamespace, writeThrough } from '../../cache/write-through.js';
import { workText, type Draft } from '../../model/work/draft.js';
import type { Stamp } from '../../model/work/stamp.js';
import { supersededText } from '../../stages/pack/superseded.js';
import type { TransportDependencies } from './dependencies.js';

/** Creates, replaces or deletes a work, on condition that it is still at the version that was planned from. */
export function writeWork(
  deps: TransportDependencies,
  cluster: string,
  draft: Draft,
  stamp: Stamp,
): Promise<KubeObject | undefined> {
  const { base, name } = draft;
  const { caches, its, settings, identity, name: binding } = deps;
  const id = { namespace: cluster, name };
  const bindingGeneration = caches.bindings.items.get(binding)?.metadata.generation ?? 0;
  const sender = { binding, bindingGeneration, wdsName: settings.wdsName, hub: identity, stamp };
  const text = (): string => workText(cluster, draft, sender, supersededText(caches, cluster, draft.entries));
  let write: Promise<KubeObject | undefined>;
  if (base === undefined) {
    write = createWithNamespace(its, WORKS, cluster, text());
  } else if (draft.entries.length === 0) {
    write = its.delete(WORKS, id, { uid: base.metadata.uid, resourceVersion: base.resourceVersion });
  } else {
    write = its.replace(WORKS, id, text());
  }
  return writeThrough(caches.works, id, base, write, (work) => isWatched(deps, work));
}

/** Whether the cache of works would show it. A work that it would not is somebody else's. */
export function isWatched(deps: TransportDependencies, { metadata: { labels } }: KubeObject): boolean {
  return labels?.[WDS_LABEL] === deps.settings.wdsName && labels[BINDING_LABEL] !== undefined;
}
