// A removal that Bindery itself decides on leaves data in place. What was left is recorded on the ManagedCluster, since
// nothing in the works tells of it afterwards.
import { describe, refOfKey, typeKey, type ObjectRef } from '../api/identity.js';
import { LEFT_DATA } from '../api/marks.js';
import { recordsIn, valueAt } from '../util/field-path.js';
import { parseJson } from '../util/json.js';
import { mayBeCustom } from './catalog.js';
import type { Destination, Hold } from './gates.js';
import type { ObjectInfo } from './object-info.js';
import type { Facts } from './policy/compiled-policy.js';
import { isUnanswered, type ProfileLookup } from './profile/profile.js';
import { wakeKey } from './wake-keys.js';
import { holdsData } from './work/data.js';
import type { ManifestEntry } from './work/work.js';

// Well inside the 256 KiB that annotations may take. Past it the oldest go.
const MOST_RECORDED = 100;

export interface LeftData {
  readonly policy: string;
  readonly ref: ObjectRef;
}

/** Whether to delete the object might lose data. Whatever cannot be told does. */
export function isData(
  { ref, manifest }: Pick<ManifestEntry, 'ref' | 'manifest'>,
  profiles: Pick<ProfileLookup, 'profileFor'>,
): boolean {
  if (mayBeCustom(ref)) {
    const profile = profiles.profileFor(ref);
    return isUnanswered(profile) || profile?.stateless !== true;
  }
  if (typeKey(ref) !== 'statefulsets.apps') return holdsData(ref);
  const templates = recordsIn(valueAt(parseJson(manifest.text), ['spec', 'volumeClaimTemplates']));
  return templates.length > 0 || manifest.packed !== undefined;
}

/** Reads `bindery.dev/left-data`, which has a line for each object: its policy's name, a space and its key. */
export function leftDataOn({ options }: ObjectInfo): LeftData[] {
  return (options[LEFT_DATA]?.split('\n') ?? []).flatMap((line) => {
    const [, policy, key] = /^\s*(\S+) (\S+)\s*$/.exec(line) ?? [];
    return policy && key ? { policy, ref: refOfKey(key) } : [];
  });
}

/** What must be stored on the ManagedCluster before the object leaves its work. Undefined once it is. */
export function leftDataRecord(cluster: ObjectInfo, left: LeftData): Hold['record'] {
  const lineOf = ({ policy, ref }: LeftData): string => `${policy} ${ref.key}`;
  const lines = leftDataOn(cluster).map(lineOf);
  if (lines.includes(lineOf(left))) return undefined;
  return {
    annotations: { [LEFT_DATA]: [...lines, lineOf(left)].slice(-MOST_RECORDED).join('\n') },
    done: `Recorded that ${describe(left.ref)} is left on ${cluster.name}`,
    failed: `Cannot record on ManagedCluster ${cluster.name} what is left there:`,
  };
}

/** Keeps an object that is to be left in place in its work, until its ManagedCluster records that. */
export function holdUntilRecorded(
  facts: Pick<Facts, 'cluster'> & { readonly profiles: Pick<ProfileLookup, 'profileFor'> },
  gate: string,
  { ref }: ManifestEntry,
  { policy, cluster: name }: Destination,
): Hold | undefined {
  const cluster = facts.cluster(name);
  const profile = facts.profiles.profileFor(ref);
  // A profile that is about to be listed may say that the object holds no data.
  if (cluster === 'unknown' || (isUnanswered(profile) && profile.reason === 'Checking'))
    return { gate, state: 'checking', wakeOn: [wakeKey.lists, wakeKey.profiles] };
  const record = cluster === 'absent' ? undefined : leftDataRecord(cluster, { policy: policy.name, ref });
  const message = `${describe(ref)} is no longer used, and is being left in place.`;
  return record && { gate, state: 'waiting', message, record, wakeOn: [wakeKey.cluster(name)] };
}
