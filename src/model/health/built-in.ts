// The rules for those of Kubernetes' own kinds whose status says whether they work.
import type { KubeObject } from '../../api/object.js';
import { recordsIn, valueAt } from '../../util/field-path.js';
import type { Fields } from '../../util/json.js';
import { CRD_KIND } from '../object-id.js';
import {
  atLeast,
  condition,
  conditionOf,
  daemonsRolledOut,
  describeCondition,
  established,
  firstProblem,
  hasNoAddress,
  loadBalancerHasAddress,
  noReplicaFailure,
  numberAt,
  observed,
  reasonIn,
  statefulUpdates,
  type Check,
} from './checks.js';
import { failed, HEALTHY, NOT_OBSERVED, progressing, type Health } from './verdict.js';

type Rule = (live: KubeObject) => Health;

export const PODS_LACKING = 'not all of its Pods are updated and available';
const UNLESS_INTENDED = 'if that is as intended, say so in a KindProfile named';

/** Healthy once all the checks pass. */
function until(reason: string, checks: readonly Check[]): Rule {
  return (live) => {
    const why = firstProblem(checks, live);
    return why === undefined ? HEALTHY : progressing(reason, why);
  };
}

function failsIf(reason: string, check: Check, otherwise: Rule): Rule {
  return (live) => {
    const why = check(live);
    return why === undefined ? otherwise(live) : failed(reason, why);
  };
}

function conditionIs(type: string, status: 'True' | 'False', reasons?: readonly unknown[]): Check {
  return (live) => {
    const found = conditionOf(live, type);
    return found?.status === status && (reasons?.includes(found.reason) ?? true) ? describeCondition(found) : undefined;
  };
}

const phaseOf = (live: KubeObject): unknown => valueAt(live, ['status', 'phase']);

/** A manifest may leave the count to an autoscaler on the member. The status then has the only count that is known. */
function desired(live: KubeObject): number {
  return Number(valueAt(live, ['spec', 'replicas']) ?? Math.max(1, numberAt(live, 'status', 'replicas')));
}

const ready = atLeast('readyReplicas', desired, 'ready');
const available = atLeast('availableReplicas', desired, 'available');

const noOldPods: Check = (live) =>
  numberAt(live, 'status', 'replicas') > numberAt(live, 'status', 'updatedReplicas')
    ? 'it still has old Pods'
    : undefined;

/** The message has no counts, so that it stays the same while Pods come up. */
function workload(pods: readonly Check[]): Rule {
  return (live) => {
    if (observed(live) !== undefined) return NOT_OBSERVED;
    const refusal = noReplicaFailure(live);
    if (refusal !== undefined) return progressing('ReplicaFailure', refusal);
    if (firstProblem(pods, live) === undefined) return HEALTHY;
    return valueAt(live, ['spec', 'paused']) === true
      ? progressing('Paused', `it is paused, and ${PODS_LACKING}`)
      : progressing('RollingOut', PODS_LACKING);
  };
}

const deadlineExceeded: Check = (live) => {
  const isExceeded = conditionOf(live, 'Progressing')?.reason === 'ProgressDeadlineExceeded';
  if (!isExceeded || observed(live) !== undefined) return undefined;
  return `its rollout has made no progress in time (ProgressDeadlineExceeded): ${noReplicaFailure(live) ?? PODS_LACKING}`;
};

const deployment = failsIf(
  'ProgressDeadlineExceeded',
  deadlineExceeded,
  workload([
    atLeast('updatedReplicas', desired, 'updated'),
    noOldPods,
    available,
    condition('Available', 'True', 'optional'),
  ]),
);

const statefulSet = workload([
  atLeast('updatedReplicas', (live) => statefulUpdates(live, desired(live)), 'updated'),
  ready,
  (live) => (numberAt(live, 'spec', 'minReadySeconds') > 0 ? available(live) : undefined),
]);

const replicaSet = workload([ready, available]);

const job: Rule = (live) => {
  // FailureTarget is final too. Failed follows it only when the last Pod has ended.
  const why = firstProblem([conditionIs('Failed', 'True'), conditionIs('FailureTarget', 'True')], live);
  if (why !== undefined) return failed('JobFailed', why);
  if (conditionOf(live, 'Complete')?.status === 'True') return HEALTHY;
  const isSuspended = valueAt(live, ['spec', 'suspend']) === true;
  return progressing('NotComplete', isSuspended ? 'it is suspended' : 'it has not completed');
};

/** With the kubelet's backoff, the third restart comes about half a minute after the first crash. */
export const LEAST_RESTARTS = 3;
/** The kubelet forgets a container's earlier crashes once it has run for this long. */
export const LONG_RUN_MS = 600_000;
// A pull that fails may pass by itself, and these rules have no clock to tell that it has lasted.
const HOPELESS = ['ErrImageNeverPull', 'InvalidImageName'];

function isCrash(exit: unknown): boolean {
  const timeOf = (field: string): number => Date.parse(String(valueAt(exit, [field])));
  return Number(valueAt(exit, ['exitCode'])) > 0 && !(timeOf('finishedAt') - timeOf('startedAt') >= LONG_RUN_MS);
}

function whyStuck(container: Fields): string | undefined {
  const waiting = valueAt(container, ['state', 'waiting', 'reason']);
  const lastExit = valueAt(container, ['state', 'terminated']) ?? valueAt(container, ['lastState', 'terminated']);
  // A container in a crash loop is by turns waiting, running and terminated.
  const isDown = waiting === 'CrashLoopBackOff' || (container.ready !== true && isCrash(lastExit));
  if (isDown && Number(container.restartCount) >= LEAST_RESTARTS) return 'CrashLoopBackOff';
  return HOPELESS.find((reason) => reason === waiting);
}

const pod: Rule = (live) => {
  if (phaseOf(live) === 'Succeeded') return HEALTHY;
  if (phaseOf(live) === 'Failed') return failed('PodFailed', `its phase is Failed${reasonIn(live.status)}`);
  const containers = ['initContainerStatuses', 'containerStatuses'].flatMap((list) =>
    recordsIn(valueAt(live, ['status', list])),
  );
  for (const container of containers) {
    const reason = whyStuck(container);
    if (reason) return failed(reason, `its container ${String(container.name)} is in ${reason}`);
  }
  const waiting = containers.find((container) => valueAt(container, ['state', 'waiting']) !== undefined);
  const why = waiting
    ? `its container ${String(waiting.name)} is waiting${reasonIn(valueAt(waiting, ['state', 'waiting']))}`
    : firstProblem([condition('PodScheduled', 'True', 'optional'), condition('Ready', 'True')], live);
  return why === undefined ? HEALTHY : progressing('NotReady', why);
};

// A claim that waits for its first Pod looks just like one whose StorageClass does not exist, so neither is Healthy.
const claim: Rule = (live) => {
  if (phaseOf(live) === 'Bound') return HEALTHY;
  if (phaseOf(live) === 'Lost') return failed('VolumeLost', 'its volume is lost');
  const why = 'it is not bound, and with WaitForFirstConsumer it stays so until a Pod uses it';
  return progressing('NotBound', `${why}; ${UNLESS_INTENDED} persistentvolumeclaims`);
};

const volume: Rule = (live) => {
  if (phaseOf(live) === 'Failed') return failed('VolumeFailed', `its phase is Failed${reasonIn(live.status)}`);
  return (phaseOf(live) ?? 'Pending') === 'Pending' ? progressing('NotReady', 'it is not available yet') : HEALTHY;
};

// An Ingress whose controller publishes no address looks just like one that no controller serves.
const ingress = until('NoAddress', [
  (live) =>
    hasNoAddress(live)
      ? `no ingress controller has given it an address; ${UNLESS_INTENDED} ingresses.networking.k8s.io`
      : undefined,
]);

const isScaling: Check = (live) => {
  // autoscaling/v1 has no conditions, and sets desiredReplicas once it has read its target.
  if (live.apiVersion === 'autoscaling/v1') {
    return numberAt(live, 'status', 'desiredReplicas') > 0 ? undefined : 'it has not worked out a count yet';
  }
  const isTurnedOff = conditionOf(live, 'ScalingActive')?.reason === 'ScalingDisabled';
  return condition('AbleToScale', 'True')(live) ?? (isTurnedOff ? undefined : condition('ScalingActive', 'True')(live));
};

// Metrics that cannot be read are no failure, since new Pods have none for their first minute.
const autoscaler = failsIf(
  'CannotScale',
  conditionIs('ScalingActive', 'False', ['InvalidSelector', 'AmbiguousSelector', 'InvalidMetricSourceType']),
  until('NotScaling', [isScaling]),
);

/** By `groupKind`. Kubernetes' other kinds are Healthy once they are applied. */
export const BUILT_IN: ReadonlyMap<string, Rule> = new Map([
  ['apps/Deployment', deployment],
  ['apps/StatefulSet', statefulSet],
  ['apps/DaemonSet', workload(daemonsRolledOut)],
  ['apps/ReplicaSet', replicaSet],
  ['/ReplicationController', replicaSet],
  ['batch/Job', job],
  ['/Pod', pod],
  ['/PersistentVolumeClaim', claim],
  ['/PersistentVolume', volume],
  ['/Service', until('NoAddress', [loadBalancerHasAddress])],
  ['networking.k8s.io/Ingress', ingress],
  ['autoscaling/HorizontalPodAutoscaler', autoscaler],
  [CRD_KIND, failsIf('NamesRefused', conditionIs('NamesAccepted', 'False'), until('NotEstablished', established))],
  ['apiregistration.k8s.io/APIService', until('NotAvailable', [condition('Available', 'True')])],
]);
