// Gardener asks two questions where a policy asks one: whether an object works, and whether it has rolled out. Add-ons
// and ManagedResources have a condition for each. Its answers are milder: a Job need only not have failed, and a kind
// that is not listed here need only exist.
import type { KubeObject } from '../../api/object.js';
import { valueAt } from '../../util/field-path.js';
import { CRD_KIND, groupKind } from '../object-id.js';
import {
  atLeast,
  condition,
  conditionOf,
  daemonsRolledOut,
  established,
  firstProblem,
  loadBalancerHasAddress,
  noReplicaFailure,
  numberAt,
  observed,
  scheduled,
  statefulUpdates,
  whyUnobserved,
  type Check,
} from './checks.js';

const replicasOf = (live: KubeObject): number => Number(valueAt(live, ['spec', 'replicas']) ?? 1);
const ready = atLeast('readyReplicas', replicasOf, 'ready');

/** While it rolls out, a DaemonSet may lack as many Pods as its strategy allows. */
function daemonsNeeded(live: KubeObject): number {
  const all = scheduled(live);
  if (numberAt(live, 'status', 'updatedNumberScheduled') >= all) return all;
  const most = (valueAt(live, ['spec', 'updateStrategy', 'rollingUpdate', 'maxUnavailable']) ?? 0) as string | number;
  return all - (typeof most === 'number' ? most : Math.ceil((all * parseInt(most, 10)) / 100));
}

const podRuns: Check = (live) => {
  const phase = (valueAt(live, ['status', 'phase']) ?? 'Unknown') as string;
  return phase === 'Running' || phase === 'Succeeded' ? undefined : `its phase is ${phase}`;
};

/** The Prometheus operator dates each condition, and not the status as a whole. */
function currentCondition(type: string): Check {
  return (live) => condition(type, 'True')(live) ?? whyUnobserved(live, conditionOf(live, type));
}

const stateIsReady: Check = (live) => {
  const state = valueAt(live, ['status', 'state']);
  return state === 'Ready' ? undefined : `its state is ${typeof state === 'string' ? state : 'not set yet'}`;
};

const MONITORS = ['monitoring.coreos.com/Prometheus', 'monitoring.coreos.com/Alertmanager'];
const CERTIFICATE = 'cert.gardener.cloud/Certificate';
const ISSUER = 'cert.gardener.cloud/Issuer';
const forEach = (kinds: string[], checks: Check[]): [string, Check[]][] => kinds.map((kind) => [kind, checks]);

const HEALTH = new Map<string, readonly Check[]>([
  [CRD_KIND, established],
  ['apps/DaemonSet', [observed, atLeast('numberAvailable', daemonsNeeded, 'available')]],
  [
    'apps/Deployment',
    [observed, condition('Available', 'True'), condition('Progressing', 'True', 'optional'), noReplicaFailure],
  ],
  ['apps/ReplicaSet', [observed, noReplicaFailure, ready]],
  ['apps/StatefulSet', [observed, ready]],
  ['batch/Job', [condition('Failed', 'False', 'optional')]],
  ['/Pod', [podRuns]],
  ['/ReplicationController', [observed, noReplicaFailure, ready]],
  ['/Service', [loadBalancerHasAddress]],
  ['autoscaling.k8s.io/VerticalPodAutoscaler', [condition('ConfigUnsupported', 'False', 'optional')]],
  [CERTIFICATE, [condition('Ready', 'True', 'optional'), stateIsReady]],
  [ISSUER, [stateIsReady]],
  ...forEach(MONITORS, [currentCondition('Available'), atLeast('availableReplicas', replicasOf, 'available')]),
]);

const deploymentRolledOut: Check = (live) => {
  if (conditionOf(live, 'Progressing')?.reason !== 'NewReplicaSetAvailable')
    return 'its new Pods are not all available';
  return numberAt(live, 'status', 'replicas') > replicasOf(live) ? 'it still has old Pods' : undefined;
};

const statefulSetUpdated = atLeast('updatedReplicas', (live) => statefulUpdates(live, replicasOf(live)), 'updated');

const ROLLOUT = new Map<string, readonly Check[]>([
  ['apps/Deployment', [observed, deploymentRolledOut]],
  ['apps/StatefulSet', [observed, statefulSetUpdated, ready]],
  ['apps/DaemonSet', daemonsRolledOut],
  ...forEach([CERTIFICATE, ISSUER], [observed]),
  ...forEach(MONITORS, [currentCondition('Reconciled'), atLeast('updatedReplicas', replicasOf, 'updated')]),
]);

export function hasHealthCheck(object: Pick<KubeObject, 'apiVersion' | 'kind'>): boolean {
  return HEALTH.has(groupKind(object));
}

export function whyUnhealthy(live: KubeObject): string | undefined {
  if (live.metadata.deletionTimestamp !== undefined) return 'it is being deleted';
  return firstProblem(HEALTH.get(groupKind(live)) ?? [], live);
}

export function whyProgressing(live: KubeObject): string | undefined {
  return firstProblem(ROLLOUT.get(groupKind(live)) ?? [], live);
}
