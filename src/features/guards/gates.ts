import type { Metadata } from '../../api/object.js';
import { POLICIES } from '../../api/well-known.js';
import { messageOf } from '../../kube/errors.js';
import type { Delivery } from '../../model/delivery-set.js';
import type { DeliveryGate, Hold } from '../../model/gates.js';
import { isLetGo } from '../../model/removal-ledger.js';
import { wakeKey, type WakeKey } from '../../model/wake-keys.js';
import type { GuardDependencies } from './dependencies.js';
import type { RemovalGuard } from './removal-guard.js';
import { limitIn } from './removal-limiter.js';
import { reasonToHoldReplacement } from './replacements.js';

/** Announced whenever the hold on all removals starts, ends or changes its reason. */
export const HOLD_KEY: WakeKey = 'removal hold';

/** Keeps an unwanted object in its work until the policy's record of removals lets it go. */
export function limitGate({ caches, settings }: GuardDependencies): DeliveryGate {
  return {
    holdRemoval: ({ ref: { key } }, { policy, cluster }, cause) => {
      if (cause !== 'unwanted' || !limitIn(settings, policy)) return undefined;
      if (isLetGo(caches.policies.items.get(policy.name)?.metadata, { key, cluster })) return undefined;
      return { gate: 'limit', state: 'paused', wakeOn: [wakeKey.policy(policy.name)] };
    },
  };
}

/** Obeys the hold on all removals. A replacement also obeys its policies' suspension and limits. */
export function holdGate(guard: RemovalGuard, { caches, verifier }: GuardDependencies): DeliveryGate {
  const holdFor = (message: string | undefined, keys: readonly WakeKey[]): Hold | undefined => {
    if (message === undefined) return undefined;
    const state = guard.reason === undefined ? 'checking' : 'paused';
    return { gate: 'guard', state, message, hasExceptions: guard.permitsFreed, wakeOn: [HOLD_KEY, ...keys] };
  };
  // A freed Namespace or CRD still waits for the held objects in it, which leave with the cluster's works.
  const keysOf = (delivery?: Delivery): WakeKey[] =>
    delivery && guard.permitsFreed ? [wakeKey.mailbox(delivery.cluster)] : [];
  const reasonOf = (policies: ({ metadata: Metadata } | undefined)[], delivery: Delivery): string | undefined =>
    policies.map((policy) => reasonToHoldReplacement(policy?.metadata, delivery)).find(Boolean);
  return {
    holdRemoval: ({ ref: { key } }, { cluster }) =>
      holdFor(guard.reasonToHold({ key, cluster }), keysOf({ key, cluster })),
    holdDeletion: ({ delivery, replacedFor }) => {
      if (!delivery || !replacedFor) return holdFor(guard.reasonToHold(delivery), keysOf(delivery));
      const names = replacedFor();
      return holdFor(
        guard.reason ??
          reasonOf(
            names.map((name) => caches.policies.items.get(name)),
            delivery,
          ),
        names.map(wakeKey.policy),
      );
    },
    confirmDeletion: async ({ delivery, replacedFor }) => {
      if (!delivery || !replacedFor) return holdFor(await guard.confirmedReasonToHold(delivery), keysOf(delivery));
      const names = replacedFor();
      const reads = names.map((name) => verifier.wds.get(POLICIES, { name }, { metadataOnly: true }));
      const ofPolicies = await Promise.all(reads).then(
        (found) => reasonOf(found, delivery),
        (error: unknown) => `Its policy cannot be read: ${messageOf(error)}`,
      );
      return holdFor(ofPolicies ?? (await guard.confirmedReasonToHold()), names.map(wakeKey.policy));
    },
  };
}
