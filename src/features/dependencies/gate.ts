import { describe } from '../../api/identity.js';
import type { Caches } from '../../cache/caches.js';
import { usageFacts } from '../../controllers/usage-facts.js';
import { followsType } from '../../model/dependencies.js';
import type { FleetFacts } from '../../model/facts.js';
import type { DeliveryGate, Destination, Hold } from '../../model/gates.js';
import { holdUntilRecorded, isData } from '../../model/left-data.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { mayRefer } from '../../stages/dependencies/references.js';
import { stillUsed, type StillUsed } from '../../stages/dependencies/still-used.js';
import { obtain } from '../../util/collections.js';

const GATE = 'dependencies';
const CHECKING: Hold = { gate: GATE, state: 'checking', wakeOn: [wakeKey.lists, wakeKey.profiles] };

/** Keeps an object while a member may still use it, and has data that was only followed left in place. */
export function dependencyGate(caches: Caches): DeliveryGate {
  /** By one pass over a mailbox, or by one question put to live reads. */
  const known = new WeakMap<Destination | FleetFacts, Map<string, Work[] | 'unknown'>>();

  /**
   * The works with an object of the namespace that may refer to others. The policy's own come from `facts`. What it has
   * followed may also serve another policy's workload, such as one that has moved there.
   */
  const worksOfUsers = ({ ref, followed }: ManifestEntry, from: Destination, facts: FleetFacts): Work[] | 'unknown' => {
    const { policy, cluster } = from;
    const mayUse = (user: ManifestEntry): boolean =>
      user.ref.namespace === ref.namespace &&
      (user.formerReferences !== undefined || mayRefer(user.ref, caches.profiles));
    const own = caches.works.inMailbox(policy.name, cluster).map((work) => {
      const user = work.entries.find(mayUse);
      return user ? facts.worksOf(policy.name, cluster, user.ref.key) : [];
    });
    const all = followed ? caches.partition.worksIn(cluster) : [];
    if (all === 'unknown' || own.includes('unknown')) return 'unknown';
    const others = all.filter((work) => work.binding !== policy.name && caches.works.isOurs(work));
    return [...own.filter((each) => each !== 'unknown').flat(), ...others];
  };

  const userOf = (entry: ManifestEntry, from: Destination, facts: FleetFacts): StillUsed | 'unknown' | undefined => {
    if (!followsType(from.policy, entry.ref)) return undefined;
    const lists = obtain(known, facts === caches ? from : facts, () => new Map<string, Work[] | 'unknown'>());
    const key = `${from.cluster} ${entry.ref.namespace} ${entry.followed === true}`;
    const works = obtain(lists, key, () => worksOfUsers(entry, from, facts));
    return works === 'unknown' ? works : stillUsed(entry, from.policy, usageFacts(caches, works, facts));
  };

  const holdIfUsed = (entry: ManifestEntry, from: Destination, facts: FleetFacts): Hold | undefined => {
    const used = userOf(entry, from, facts);
    if (used === undefined) return undefined;
    // Other policies' works are seen only for as long as somebody waits on the mailbox.
    const mailbox = caches.works.whole ? [] : [wakeKey.mailbox(from.cluster)];
    if (used === 'unknown') return { ...CHECKING, wakeOn: [...CHECKING.wakeOn, ...mailbox] };
    const message = `${describe(entry.ref)} stays for now, since ${used.why}.`;
    const wakeOn = [wakeKey.object(used.by.ref), wakeKey.profiles, ...mailbox];
    return { gate: GATE, state: 'waiting', message, isRemark: true, wakeOn };
  };

  // To delete the policy is a user's decision, and so is what becomes of its data then.
  const isLeftAsData = (entry: ManifestEntry, { policy }: Destination): boolean =>
    entry.followed === true && policy.source !== 'none' && isData(entry, caches.profiles);

  return {
    leavesInPlace: (entry, from) => {
      const used = entry.followed && userOf(entry, from, caches);
      return isLeftAsData(entry, from) || (typeof used === 'object' && used.isKept === true);
    },
    holdRemoval: (entry, from, cause, facts = caches) => {
      if (cause !== 'unwanted') return undefined;
      return holdIfUsed(entry, from, facts) ?? (isLeftAsData(entry, from) ? holdUntilRecorded(caches, GATE, entry, from) : undefined);
    },
  };
}
