import type { KubeObject } from '../api/object.js';
import { recordsIn, valueAt } from '../util/field-path.js';
import { CRD_KIND, groupKind } from './object-id.js';

/** Undefined if all is well, or else what is not. */
type Check = (live: KubeObject) => string | undefined;

const numberAt = (live: KubeObject, ...path: string[]): number => Number(valueAt(live, path) ?? 0);
const replicasOf = (live: KubeObject): number => Number(valueAt(live, ['spec', 'replicas']) ?? 1);

function conditionOf(live: KubeObject, type: string): Record<string, unknown> | undefined {
  return recordsIn(valueAt(live, ['status', 'conditions'])).find((condition) => condition.type === type);
}

/** A condition's message is left out: it may quote the manifest. */
function condition(type: string, expected: 'True' | 'False', need: 'required' | 'optional' = 'required'): Check {
  return (live) => {
    const { status, reason } = (conditionOf(live, type) ?? {}) as { status?: string; reason?: string };
    if (status === undefined) return need === 'required' ? `it has no condition ${type} yet` : undefined;
    return status === expected ? undefined : `its condition ${type} is ${status}${reason ? ` (${reason})` : ''}`;
  };
}

function atLeast(field: string, needed: (live: KubeObject) => number, state: string): Check {
  return (live) => {
    const [have, need] = [numberAt(live, 'status', field), needed(live)];
    return have < need ? `${have} of the ${need} Pods that it needs are ${state}` : undefined;
  };
}

function whyUnobserved(live: KubeObject, report: unknown): string | undefined {
  const isBehind = Number(valueAt(report, ['observedGeneration']) ?? 0) < (live.metadata.generation ?? 0);
  return isBehind ? 'its controller has not seen its latest change' : undefined;
}

const observed: Check = (live) => whyUnobserved(live, live.status);

const ready = atLeast('readyReplicas', replicasOf, 'ready');
const noReplicaFailure = condition('ReplicaFailure', 'False', 'optional');
const scheduled = (live: KubeObject): number => numberAt(live, 'status', 'desiredNumberScheduled');
const isOnDelete = (live: KubeObject): boolean => valueAt(live, ['spec', 'updateStrategy', 'type']) === 'OnDelete';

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

const hasAddress: Check = (live) =>
  valueAt(live, ['spec', 'type']) === 'LoadBalancer' &&
  recordsIn(valueAt(live, ['status', 'loadBalancer', 'ingress'])).length === 0
    ? 'its load balancer has no address yet'
    : undefined;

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

const HEALTH = new Map<string, Check[]>([
  [CRD_KIND, [condition('NamesAccepted', 'True'), condition('Established', 'True')]],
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
  ['/Service', [hasAddress]],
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

function statefulUpdates(live: KubeObject): number {
  const partition = numberAt(live, 'spec', 'updateStrategy', 'rollingUpdate', 'partition');
  return isOnDelete(live) ? 0 : replicasOf(live) - partition;
}

const ROLLOUT = new Map<string, Check[]>([
  ['apps/Deployment', [observed, deploymentRolledOut]],
  ['apps/StatefulSet', [observed, atLeast('updatedReplicas', statefulUpdates, 'updated'), ready]],
  [
    'apps/DaemonSet',
    [
      observed,
      atLeast('updatedNumberScheduled', (live) => (isOnDelete(live) ? 0 : scheduled(live)), 'updated'),
      atLeast('numberAvailable', scheduled, 'available'),
    ],
  ],
  ...forEach([CERTIFICATE, ISSUER], [observed]),
  ...forEach(MONITORS, [currentCondition('Reconciled'), atLeast('updatedReplicas', replicasOf, 'updated')]),
]);

export function hasHealthCheck(object: Pick<KubeObject, 'apiVersion' | 'kind'>): boolean {
  return HEALTH.has(groupKind(object));
}

export function whyUnhealthy(live: KubeObject): string | undefined {
  return live.metadata.deletionTimestamp === undefined ? firstProblem(HEALTH, live) : 'it is being deleted';
}

export function whyProgressing(live: KubeObject): string | undefined {
  return firstProblem(ROLLOUT, live);
}

function firstProblem(checks: ReadonlyMap<string, Check[]>, live: KubeObject): string | undefined {
  return checks
    .get(groupKind(live))
    ?.map((check) => check(live))
    .find((why) => why !== undefined);
}
