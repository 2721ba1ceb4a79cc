import { refOfKey } from '../../api/identity.js';
import type { Hub } from '../../hub/hub.js';
import { SetMap } from '../../util/collections.js';

/** Which objects' status is asked for, as one replica's survey has found it. */
export class StatusIndex {
  /** The policies that ask, by object key. */
  readonly askers = new SetMap<string, string>();
  /** By policy: the objects whose singleton status cannot be returned, each with its count of clusters. */
  readonly miscounted = new Map<string, Map<string, number>>();
  /** The policies that the survey follows. */
  readonly followed = new Set<string>();
  /** By policy: the version of its claim that the survey has been through. */
  readonly surveyed = new Map<string, string>();
  /** Types that stay watched although no policy may need them, because some object may still hold a status. */
  readonly types = new Set<string>();

  get size(): number {
    return this.askers.size;
  }
}

/** An object has a status actor while its status is asked for, and until nothing of that is left. */
export function isSubject(hub: Hub, key: string): boolean {
  if (hub.subjects.askers.get(key).size + hub.combined.bySubject.get(key).size > 0) return true;
  return hub.cacheOf(refOfKey(key))?.reported.has(key) ?? false;
}

export function subjectKeys({ subjects, combined, objects }: Hub): Set<string> {
  const reported = [...objects.values()].flatMap((cache) => [...cache.reported]);
  return new Set([...subjects.askers.keys(), ...combined.bySubject.keys(), ...reported]);
}
