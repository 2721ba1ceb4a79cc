import type { KubeObject } from '../../api/object.js';
import { recordsIn, valueAt } from '../../util/field-path.js';
import { mayBeCustom } from '../catalog.js';
import type { ProfileLookup } from '../profile/profile.js';
import { noOldPods } from './built-in.js';
import { firstProblem, numberAt, observed, type Check } from './checks.js';
import { healthOf, type HealthType } from './health.js';

const noneTerminating: Check = (live) =>
  numberAt(live, 'status', 'terminatingReplicas') > 0 ? 'some of its Pods are still terminating' : undefined;

const noOldDaemons: Check = (live) =>
  numberAt(live, 'status', 'currentNumberScheduled') > numberAt(live, 'status', 'updatedNumberScheduled')
    ? 'it still has old Pods'
    : undefined;

const noJobs: Check = (live) =>
  recordsIn(valueAt(live, ['status', 'active'])).length > 0 ? 'one of its Jobs is still running' : undefined;

const CHECKS = new Map<string, readonly Check[]>([
  ['apps/Deployment', [observed, noOldPods, noneTerminating]],
  ['apps/StatefulSet', [observed, noOldPods]],
  ['apps/DaemonSet', [observed, noOldDaemons]],
  ['batch/CronJob', [noJobs]],
]);

/**
 * Why Pods of an earlier version of the workload may still run. Undefined once none does, even if the new ones fail.
 * Pods that a partition or OnDelete keeps count too. Of a custom kind it is known only whether it is Healthy.
 */
export function whyNotRolledOut(live: KubeObject, type: HealthType, profiles: ProfileLookup): string | undefined {
  if (!mayBeCustom(type)) return firstProblem(CHECKS.get(`${type.group}/${type.kind}`) ?? [], live);
  const { state, message } = healthOf(live, type, profiles);
  return state === 'Healthy' ? undefined : message;
}
