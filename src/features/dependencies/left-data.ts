import { describe, type ObjectRef } from '../../api/identity.js';
import { LEFT_DATA } from '../../api/marks.js';
import type { ConditionSource } from '../../model/condition-source.js';
import { leftDataOn } from '../../model/left-data.js';
import type { WakeKey } from '../../model/wake-keys.js';
import { obtain } from '../../util/collections.js';
import { someOf } from '../../util/text.js';
import type { Manager } from '../feature.js';

const TYPE = 'DataLeft';
const MOST_NAMED = 5;

const keyOf = (policy: string): WakeKey => `data left by ${policy}`;

/** The condition `DataLeft`, which a policy has while some ManagedCluster lists what it has left there. */
export function leftDataCondition(manager: Pick<Manager, 'caches' | 'wake'>): ConditionSource {
  const { caches } = manager;
  /** By policy, and then by cluster. */
  const left = new Map<string, Map<string, ObjectRef[]>>();
  caches.on('cluster', (cluster, { before, after }) => {
    if (before?.options[LEFT_DATA] === after?.options[LEFT_DATA]) return;
    const [was, is] = [before ? leftDataOn(before) : [], after ? leftDataOn(after) : []];
    for (const { policy } of was) if (left.get(policy)?.delete(cluster) && !left.get(policy)?.size) left.delete(policy);
    for (const { policy, ref } of is) {
      const byCluster = obtain(left, policy, () => new Map<string, ObjectRef[]>());
      obtain(byCluster, cluster, () => []).push(ref);
    }
    for (const { policy } of [...was, ...is]) manager.wake(keyOf(policy));
  });
  return {
    optionalTypes: [TYPE],
    wakeOn: (name) => [keyOf(name)],
    outcome: ({ policy: { name } }) => {
      const items = [...(left.get(name) ?? [])].flatMap(([cluster, refs]) =>
        refs
          .filter(({ key }) => caches.works.holders(name, key, cluster).length === 0)
          .map((ref) => `${describe(ref)} on ${cluster}`),
      );
      if (items.length === 0) return undefined;
      const message =
        `No longer used, and left in place since it may hold data or be needed there: ${someOf(items.sort(), MOST_NAMED)}. ` +
        `Delete it there when you are sure, and take its line out of the ManagedCluster's annotation ${LEFT_DATA}.`;
      return {
        condition: { type: TYPE, status: 'True', reason: 'NoLongerUsed', message },
        eventFor: () => ({ type: 'Normal', reason: TYPE, message }),
      };
    },
  };
}
