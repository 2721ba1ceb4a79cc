import { describe } from '../../api/identity.js';
import type { Caches } from '../../cache/caches.js';
import { usageFacts } from '../../controllers/usage-facts.js';
import { followsType } from '../../model/dependencies.js';
import type { FleetFacts } from '../../model/facts.js';
import type { DeliveryGate, Destination, Hold } from '../../model/gates.js';
import { holdUntilRecorded, isData } from '../../model/left-data.js';
import { wakeKey } from '../../model/wake-keys.js';
import { entryIn } from '../../model/work/packing.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { mayRefer } from '../../stages/dependencies/references.js';
import {
  deliveredReferences,
  stillUsed,
  usedAfterDeletion,
  type StillUsed,
} from '../../stages/dependencies/still-used.js';
import { wantedBy } from '../../stages/pack/release.js';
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
      (user.formerReferences !== undefined || user.profiled === true || mayRefer(user.ref, caches.profiles));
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
    const { policy, cluster } = from;
    const isDeleted = policy.source === 'none';
    if (isDeleted ? !entry.followed : !followsType(policy, entry.ref)) return undefined;
    const lists = obtain(known, facts === caches ? from : facts, () => new Map<string, Work[] | 'unknown'>());
    const key = `${cluster} ${entry.ref.namespace} ${entry.followed === true}`;
    const works = obtain(lists, key, () => worksOfUsers(entry, from, facts));
    if (works === 'unknown') return works;
    const usage = usageFacts(caches, works, facts);
    if (!isDeleted) return stillUsed(entry, policy, usage);
    return usedAfterDeletion(entry, policy.name, usage, ({ work, entry: user }) => {
      const owners = wantedBy(work.binding === policy.name ? facts : caches, work.binding, user.ref, cluster);
      return owners !== 'undecided' && owners.length === 0;
    });
  };

  const holdIfUsed = (entry: ManifestEntry, from: Destination, facts: FleetFacts): Hold | undefined => {
    const used = userOf(entry, from, facts);
    if (used === undefined) return undefined;
    // Other policies' works are seen only for as long as somebody waits on the mailbox.
    const mailbox = caches.works.whole ? [] : [wakeKey.mailbox(from.cluster)];
    if (used === 'unknown') return { ...CHECKING, wakeOn: [...CHECKING.wakeOn, ...mailbox] };
    // It needs only its orphaning rule, and a deleted policy must not wait for a user that may never leave.
    if (used.isKept && entry.orphan && from.policy.source === 'none') return undefined;
    const message = `${describe(entry.ref)} stays for now, since ${used.why}.`;
    const wakeOn = [wakeKey.object(used.by.ref), wakeKey.profiles, ...mailbox];
    return { gate: GATE, state: 'waiting', message, isRemark: true, wakeOn };
  };

  /** Once a kept workload has left the works, only the rules of what it refers to show that those must stay too. */
  const holdForRules = (user: ManifestEntry, { policy, cluster }: Destination): Hold | undefined => {
    if (!user.orphan || (policy.dependencies === undefined && policy.source !== 'none')) return undefined;
    const { references, gap } = deliveredReferences(user, caches.profiles);
    const needed = gap
      ? caches.works.inMailbox(policy.name, cluster).flatMap(({ entries }) => entries)
      : references.flatMap(({ ref: { key } }) =>
          caches.works.holders(policy.name, key, cluster).flatMap((work) => entryIn(work, key) ?? []),
        );
    const refs = needed.flatMap(({ ref, followed, orphan }) =>
      followed && !orphan && ref.namespace === user.ref.namespace ? ref : [],
    );
    if (refs.length === 0) return undefined;
    if (gap?.verdict === 'unknown') return CHECKING;
    const message = `${describe(user.ref)} is to stay, so it waits until what it refers to is marked to stay too.`;
    const awaitsRules = refs.map(({ key }) => key);
    return { gate: GATE, state: 'waiting', message, awaitsRules, wakeOn: refs.map(wakeKey.object) };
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
      const hold = holdIfUsed(entry, from, facts) ?? holdForRules(entry, from);
      return hold ?? (isLeftAsData(entry, from) ? holdUntilRecorded(caches, GATE, entry, from) : undefined);
    },
  };
}
