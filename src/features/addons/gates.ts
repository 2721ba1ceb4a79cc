import { apiVersionOf } from '../../api/identity.js';
import { ADDON, HUB } from '../../api/marks.js';
import type { MailboxView, MemberGate } from '../../controllers/member/dependencies.js';
import type { MemberWork } from '../../controllers/member/member-work.js';
import type { DeliveryGate, Destination } from '../../model/gates.js';
import { hasHealthCheck } from '../../model/health/gardener.js';
import { isContainer, type Named } from '../../model/object-id.js';
import { wakeKey, type WakeKey } from '../../model/wake-keys.js';
import { obtain } from '../../util/collections.js';
import { isDeletedByHand } from './addon-work.js';
import type { AddonView, CoreCaches } from './addons.js';
import { pairKey } from './api.js';
import { Dependants } from './dependants.js';
import { addonWaits, isKeptForAddon } from './ordering.js';

export const addonKey = {
  /** What some policy needs of the add-ons, on any member. */
  needs: 'add-on needs',
  /** The spec or the status of any ControllerRegistration. */
  registrations: 'add-on registrations',
  /** The labels or presence of any cluster, which decide whether a workload that leaves is moved or deleted. */
  clusters: 'add-on clusters',
  /** Any ControllerInstallation that this policy needs. */
  user: (policy: string): WakeKey => `add-ons of ${policy}`,
} as const;

/** What decides how a member's add-ons stand. Their installations and works are announced under its mailbox. */
function memberKeys(cluster: string): WakeKey[] {
  return [addonKey.needs, wakeKey.mailbox(cluster), wakeKey.cluster(cluster), wakeKey.lists];
}

/** What also decides whether an add-on or a workload goes first: where each policy goes, and what it has approved. */
export function orderKeys({ partition }: CoreCaches, cluster: string): WakeKey[] {
  const works = partition.worksIn(cluster);
  return [addonKey.clusters, ...(works === 'unknown' ? [] : works.map(({ binding }) => wakeKey.policy(binding)))];
}

/** Keeps a workload from a cluster until its add-ons are ready, and on it until those that go first have gone. */
export function addonGate(view: AddonView): DeliveryGate {
  const { caches, addons } = view;
  const known = new WeakMap<Destination, ReturnType<typeof addonWaits>>();
  return {
    holdAdd: (object, to) => {
      const { policy, cluster } = to;
      const waits = obtain(known, to, () => addonWaits(view, to));
      // A workload that already runs gets its edits and removals, which may refer to its new objects. So of those, only
      // the ones that the add-on itself serves are held.
      const running = caches.works.hasMailbox(policy.name, cluster) && addons.synced;
      const kind = (caches.catalog.find(object) ?? caches.catalog.findWrapped(object))?.kind ?? '';
      const hold = { gate: 'addon', wakeOn: memberKeys(cluster) };
      if (waits === 'unknown') return !running || addons.serves(kind) ? { ...hold, state: 'checking' } : undefined;
      const pair = pairKey({ kind, type: object.specType ?? object.group });
      const holding = waits.filter(({ holds, pairs }) => holds && (!running || pairs.includes(pair)));
      const wait = holding.find(({ failed }) => failed) ?? holding[0];
      return wait && { ...hold, state: wait.failed ? 'failed' : 'waiting', message: wait.message };
    },
    holdRemoval: ({ manifest }, from, cause) => {
      if (cause !== 'unwanted' || !isKeptForAddon(view, from, manifest)) return undefined;
      const message = 'Its objects go once the add-ons that are to go first have.';
      const wakeOn = [...memberKeys(from.cluster), ...orderKeys(caches, from.cluster)];
      return { gate: 'addon', state: 'waiting', message, wakeOn };
    },
    needsStatus: (object) => {
      const type = addons.watchesHealth ? caches.catalog.find(object) : undefined;
      return type !== undefined && hasHealthCheck({ apiVersion: apiVersionOf(type), kind: type.kind });
    },
  };
}

/** Keeps an add-on on a direct member for as long as objects there need it to take their finalizers off. */
export function addonMemberGate({ addons, identity }: AddonView): MemberGate {
  const isNeeded = (id: string, work: MemberWork, { cluster, works, clearing }: MailboxView): boolean => {
    if (!isOfAddon(work) || work.metadata.annotations?.[HUB] !== identity) return false;
    // A copy of a work that was deleted by hand is about to be written.
    if (!clearing) return isDeletedByHand(work.metadata) && work.requests.some((request) => request.id === id);
    if (!addons.synced) return true;
    const registration = addons.worksOn(cluster).find(({ name }) => name === work.key)?.part?.registration;
    const own = registration === undefined ? [] : addons.worksOn(cluster, registration);
    const dependants = new Dependants(undefined, own);
    const workloads = [...works.values()].filter((other) => !isOfAddon(other));
    const isDependant = (object: Named): boolean => !isContainer(object) && dependants.mayCover(object);
    return workloads.some(({ inventory }) => [...inventory.values()].some(isDependant));
  };
  return {
    holdDelete: (id, work, mailbox) =>
      isNeeded(id, work, mailbox)
        ? { gate: 'addon', state: 'waiting', wakeOn: memberKeys(mailbox.cluster) }
        : undefined,
    awaitsFinalizers: (object, work, cluster) => {
      // Without a controller manager on the member, a Namespace stays terminating for ever.
      if (isOfAddon(work) || isContainer(object)) return false;
      return !addons.synced || new Dependants(undefined, addons.worksOn(cluster)).mayCover(object);
    },
  };
}

function isOfAddon({ metadata }: MemberWork): boolean {
  return metadata.labels?.[ADDON] !== undefined;
}
