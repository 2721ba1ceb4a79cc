import { describe } from '../../api/identity.js';
import type { Caches } from '../../cache/caches.js';
import { usageFacts } from '../../controllers/usage-facts.js';
import { followsType } from '../../model/dependencies.js';
import type { FleetFacts } from '../../model/facts.js';
import type { DeliveryGate, Destination, Hold } from '../../model/gates.js';
import { isData, leftDataRecord } from '../../model/left-data.js';
import { isUnanswered } from '../../model/profile/profile.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { mayRefer } from '../../stages/dependencies/references.js';
import { stillUsed } from '../../stages/dependencies/still-used.js';
import { obtain } from '../../util/collections.js';

const GATE = 'dependencies';
const CHECKING: Hold = { gate: GATE, state: 'checking', wakeOn: [wakeKey.lists, wakeKey.profiles] };

/** Keeps an object while a member may still use it, and has data that was only followed left in place. */
export function dependencyGate(caches: Caches): DeliveryGate {
  const known = new WeakMap<Destination, Map<string, readonly Work[] | 'unknown'>>();

  /** The works with an object of the namespace that may refer to others. Live reads ask for no more than those. */
  const worksOfUsers = (namespace: string, { policy, cluster }: Destination, facts: FleetFacts): Work[] | 'unknown' => {
    const mayUse = ({ ref, formerReferences }: ManifestEntry): boolean =>
      ref.namespace === namespace && (formerReferences !== undefined || mayRefer(ref, caches.profiles));
    const works = caches.works.inMailbox(policy.name, cluster).map((work) => {
      const user = work.entries.find(mayUse);
      return user ? facts.worksOf(policy.name, cluster, user.ref.key) : [];
    });
    return works.includes('unknown') ? 'unknown' : works.filter((each) => each !== 'unknown').flat();
  };

  const holdIfUsed = (entry: ManifestEntry, from: Destination, facts: FleetFacts): Hold | undefined => {
    const { namespace } = entry.ref;
    const read = (): Work[] | 'unknown' => worksOfUsers(namespace, from, facts);
    const ofPass = obtain(known, from, () => new Map<string, readonly Work[] | 'unknown'>());
    const works = facts === caches ? obtain(ofPass, namespace, read) : read();
    if (works === 'unknown') return CHECKING;
    const used = stillUsed(entry, from.policy, usageFacts(caches, works, facts));
    if (used === undefined) return undefined;
    const message = `${describe(entry.ref)} stays for now, since ${used.why}.`;
    const wakeOn = [wakeKey.object(used.by.ref), wakeKey.profiles];
    return { gate: GATE, state: 'waiting', message, isRemark: true, wakeOn };
  };

  // To delete the policy is a user's decision, and so is what becomes of its data then.
  const leavesInPlace = (entry: ManifestEntry, { policy }: Destination): boolean =>
    entry.followed === true && policy.source !== 'none' && isData(entry, caches.profiles);

  const holdUntilRecorded = ({ ref }: ManifestEntry, { policy, cluster: name }: Destination): Hold | undefined => {
    const cluster = caches.cluster(name);
    const profile = caches.profiles.profileFor(ref);
    // A profile that is about to be listed may say that the object holds no data.
    if (cluster === 'unknown' || (isUnanswered(profile) && profile.reason === 'Checking')) return CHECKING;
    const record = cluster === 'absent' ? undefined : leftDataRecord(cluster, { policy: policy.name, ref });
    const message = `${describe(ref)} is no longer used, and is being left in place.`;
    return record && { gate: GATE, state: 'waiting', message, record, wakeOn: [wakeKey.cluster(name)] };
  };

  return {
    leavesInPlace,
    holdRemoval: (entry, from, cause, facts = caches) => {
      if (cause !== 'unwanted') return undefined;
      const ofUsers = followsType(from.policy, entry.ref) ? holdIfUsed(entry, from, facts) : undefined;
      return ofUsers ?? (leavesInPlace(entry, from) ? holdUntilRecorded(entry, from) : undefined);
    },
  };
}
