import { RESTORED, WAIT_FOR_RESTORE } from '../../api/marks.js';
import { isRestore } from '../../api/stash.js';
import type { Hold } from '../../model/gates.js';
import type { ObjectInfo } from '../../model/object-info.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { FeatureFactory } from '../feature.js';
import { openedOn, restoreGate, restoreNamed, type RestoreView } from './restore.js';

// Some 50 KiB of annotation. Past it the oldest marks go, and what they let through has long been delivered.
const MOST_MARKS = 4_000;

/** Keeps an object from a cluster until the Stash restore that it names has succeeded there. */
export const feature: FeatureFactory = () => ({
  start: ({ gates, services }) => {
    gates.push({ holdAdd: (object, { cluster }) => holdForRestore(services, object, cluster), needsStatus: isRestore });
  },
});

function holdForRestore(view: RestoreView, object: ObjectInfo, cluster: string): Hold | undefined {
  const outcome = restoreGate(view, object, cluster);
  if (outcome === undefined) return undefined;
  const restore = restoreNamed(object.options[WAIT_FOR_RESTORE] ?? '', object) ?? object;
  const hold = {
    gate: 'restore',
    wakeOn: [wakeKey.object(restore), wakeKey.object(object), wakeKey.cluster(cluster), wakeKey.lists],
  };
  if (outcome === 'unknown') return { ...hold, state: 'checking' };
  if ('message' in outcome) return { ...hold, state: outcome.failed ? 'failed' : 'waiting', message: outcome.message };
  const record = view.caches.cluster(cluster);
  // With no ManagedCluster there is nowhere to record the success.
  if (typeof record === 'string') return undefined;
  const annotations = { [RESTORED]: [...openedOn(record), ...outcome.marks].slice(-MOST_MARKS).join(',') };
  const done = `Recorded that a restore has succeeded on ${cluster}`;
  return { ...hold, state: 'checking', record: { annotations, done, failed: 'A restore cannot be recorded.' } };
}
