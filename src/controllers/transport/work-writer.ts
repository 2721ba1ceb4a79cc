import { BINDING_LABEL, WDS_LABEL } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import { WORKS } from '../../api/well-known.js';
import { createWithNamespace, writeThrough } from '../../cache/write-through.js';
import { workText, type Draft, type Sender } from '../../model/work/work-text.js';
import { supersededText } from '../../stages/pack/superseded.js';
import type { TransportDependencies } from './dependencies.js';

/** Creates, replaces or deletes a work, on condition that it is still as the draft found it. */
export function writeWork(
  deps: TransportDependencies,
  cluster: string,
  draft: Draft,
  sender: Sender,
): Promise<KubeObject | undefined> {
  const { base, name } = draft;
  const at = { namespace: cluster, name };
  const text = (): string => workText(cluster, draft, sender, supersededText(deps.caches, cluster, draft.entries));
  let write: Promise<KubeObject | undefined>;
  if (base === undefined) {
    write = createWithNamespace(deps.its, WORKS, cluster, text());
  } else if (draft.entries.length === 0) {
    write = deps.its.delete(WORKS, at, { uid: base.metadata.uid, resourceVersion: base.resourceVersion });
  } else {
    write = deps.its.replace(WORKS, at, text());
  }
  return writeThrough(deps.caches.works, at, base, write, (work) => isWatched(deps, work));
}

/** Whether the cache of works would show it. A work that it would not is somebody else's. */
export function isWatched(deps: TransportDependencies, { metadata: { labels } }: KubeObject): boolean {
  return labels?.[WDS_LABEL] === deps.settings.wdsName && labels[BINDING_LABEL] !== undefined;
}
