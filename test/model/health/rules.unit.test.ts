import { describe, expect, test } from 'vitest';
import { whyUnhealthy } from '../../../src/model/health/gardener.js';
import { dependsOnStatus, healthOf, reportedObject } from '../../../src/model/health/health.js';
import { NO_PROFILES } from '../../../src/model/profile/profile.js';
import type { Json } from '../../support/api.js';
import { conditions, live, profiled, typeOf, verdict } from './objects.js';

const UP = { observedGeneration: 2, replicas: 3, updatedReplicas: 3, readyReplicas: 3, availableReplicas: 3 };
const workload =
  (kind: string) =>
  (status: Json = {}, spec: Json = {}) =>
    live(`apps/v1/${kind}`, { ...UP, ...status }, { replicas: 3, ...spec });
const [deployment, statefulSet, replicaSet] = [workload('Deployment'), workload('StatefulSet'), workload('ReplicaSet')];
const daemonSet = (status: Json = {}, spec: Json = {}) => {
  const counts = {
    desiredNumberScheduled: 3,
    currentNumberScheduled: 3,
    updatedNumberScheduled: 3,
    numberAvailable: 3,
  };
  return live('apps/v1/DaemonSet', { observedGeneration: 2, ...counts, ...status }, spec);
};
const job = (status?: Json, spec?: Json) => live('batch/v1/Job', status, spec);
const pod = (container: Json, list = 'containerStatuses') =>
  live('v1/Pod', {
    phase: 'Running',
    ...conditions('Ready=False'),
    [list]: [{ name: 'web', restartCount: 3, ...container }],
  });
const waiting = (reason: string) => ({ state: { waiting: { reason, message: 'hunter2' } } });
const exited = (exitCode: number) => ({ terminated: { exitCode, message: 'hunter2' } });
const scaler = (...texts: string[]) => live('autoscaling/v2/HorizontalPodAutoscaler', conditions(...texts));
const crd = (...texts: string[]) => live('apiextensions.k8s.io/v1/CustomResourceDefinition', conditions(...texts));
const apiService = (text: string) => live('apiregistration.k8s.io/v1/APIService', conditions(text));
const database = (status?: Json, metadata?: Json) => live('example.com/v1/Database', status, {}, metadata);
const RUNS = { state: { running: {} } };
const LONG_RUN = { exitCode: 255, startedAt: '2026-01-01T00:00:00Z', finishedAt: '2026-01-02T00:00:00Z' };
const DEADLINE = conditions('Progressing=False/ProgressDeadlineExceeded');
const ON_DELETE = { updateStrategy: { type: 'OnDelete' } };
const PARTITION = { updateStrategy: { rollingUpdate: { partition: 2 } } };
const ADDRESS = { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } };
const BALANCER = { type: 'LoadBalancer' };
const [ROLLING, UNSEEN] = ['Progressing RollingOut', 'Progressing NotObserved'];

test.each<[string, Json, string]>([
  ['a Deployment that has rolled out', deployment(), 'Healthy'],
  ['one that no controller has seen', live('apps/v1/Deployment', {}, { replicas: 0 }), UNSEEN],
  ['one whose status is of the last edit', deployment({ observedGeneration: 1 }), UNSEEN],
  ['one with Pods to update', deployment({ replicas: 2, updatedReplicas: 2 }), ROLLING],
  ['one whose old Pods make up the count', deployment({ replicas: 4 }), ROLLING],
  ['one with a Pod that is not available', deployment({ availableReplicas: 2 }), ROLLING],
  ['one past its deadline', deployment({ availableReplicas: 0, ...DEADLINE }), 'Failed ProgressDeadlineExceeded'],
  ['one whose earlier edit missed the deadline', deployment({ observedGeneration: 1, ...DEADLINE }), UNSEEN],
  ['one over its quota', deployment(conditions('ReplicaFailure=True/FailedCreate')), 'Progressing ReplicaFailure'],
  ['one that is paused halfway', deployment({ updatedReplicas: 1 }, { paused: true }), 'Progressing Paused'],
  ['one that is paused and complete', deployment({}, { paused: true }), 'Healthy'],
  ['one that is scaled to 0', live('apps/v1/Deployment', { observedGeneration: 2 }, { replicas: 0 }), 'Healthy'],
  ['one that an autoscaler has raised', deployment({}, { replicas: 1 }), 'Healthy'],
  [
    'one with no count of its own and a Pod down',
    deployment({ availableReplicas: 2 }, { replicas: undefined }),
    ROLLING,
  ],
  ['a StatefulSet that is up', statefulSet(), 'Healthy'],
  ['one that is updating', statefulSet({ updatedReplicas: 1 }), ROLLING],
  ['one whose partition is updated', statefulSet({ updatedReplicas: 1 }, PARTITION), 'Healthy'],
  ['one that updates on deletion', statefulSet({ updatedReplicas: 0 }, ON_DELETE), 'Healthy'],
  ['the same with a Pod down', statefulSet({ readyReplicas: 2 }, ON_DELETE), ROLLING],
  ['one within minReadySeconds', statefulSet({ availableReplicas: 2 }, { minReadySeconds: 5 }), ROLLING],
  ['a DaemonSet that is up', daemonSet(), 'Healthy'],
  ['one with a node to update', daemonSet({ updatedNumberScheduled: 2 }), ROLLING],
  ['one with a Pod down', daemonSet({ numberAvailable: 2 }), ROLLING],
  ['a ReplicaSet with a Pod down', replicaSet({ readyReplicas: 2 }), ROLLING],
  ['a Job that has only started', job({ active: 1, startTime: 'now' }), 'Progressing NotComplete'],
  ['a suspended Job', job(conditions('Suspended=True'), { suspend: true }), 'Progressing NotComplete'],
  ['a complete Job', job(conditions('Complete=True')), 'Healthy'],
  ['a failed Job', job(conditions('Failed=True/BackoffLimitExceeded')), 'Failed JobFailed'],
  ['a Job that is bound to fail', job(conditions('FailureTarget=True/DeadlineExceeded')), 'Failed JobFailed'],
  ['a ready Pod', live('v1/Pod', { phase: 'Running', ...conditions('Ready=True') }), 'Healthy'],
  ['a Pod that has succeeded', live('v1/Pod', { phase: 'Succeeded', ...conditions('Ready=False') }), 'Healthy'],
  ['a Pod that has failed', live('v1/Pod', { phase: 'Failed', reason: 'Evicted' }), 'Failed PodFailed'],
  ['a Pod that no kubelet has seen', live('v1/Pod', { phase: 'Pending' }), 'Progressing NotReady'],
  ['a crash loop', pod(waiting('CrashLoopBackOff')), 'Failed CrashLoopBackOff'],
  ['one in an init container', pod(waiting('CrashLoopBackOff'), 'initContainerStatuses'), 'Failed CrashLoopBackOff'],
  ['one between two back-offs', pod({ state: exited(1), lastState: exited(1) }), 'Failed CrashLoopBackOff'],
  ['one that runs again and is not ready', pod({ ...RUNS, lastState: exited(1) }), 'Failed CrashLoopBackOff'],
  ['a first back-off', pod({ ...waiting('CrashLoopBackOff'), restartCount: 1 }), 'Progressing NotReady'],
  ['a restart after a long run', pod({ ...RUNS, lastState: { terminated: LONG_RUN } }), 'Progressing NotReady'],
  ['a container that has recovered', pod({ ...RUNS, ready: true, lastState: exited(1) }), 'Progressing NotReady'],
  ['a pull that may yet work', pod(waiting('ImagePullBackOff')), 'Progressing NotReady'],
  ['an image with an impossible name', pod(waiting('InvalidImageName')), 'Failed InvalidImageName'],
  ['a Pod whose ConfigMap may yet come', pod(waiting('CreateContainerConfigError')), 'Progressing NotReady'],
  ['a bound claim', live('v1/PersistentVolumeClaim', { phase: 'Bound' }), 'Healthy'],
  ['a pending claim', live('v1/PersistentVolumeClaim', { phase: 'Pending' }), 'Progressing NotBound'],
  ['a lost claim', live('v1/PersistentVolumeClaim', { phase: 'Lost' }), 'Failed VolumeLost'],
  ['a free volume', live('v1/PersistentVolume', { phase: 'Available' }), 'Healthy'],
  ['a plain Service', live('v1/Service'), 'Healthy'],
  ['a load balancer with no address', live('v1/Service', { loadBalancer: {} }, BALANCER), 'Progressing NoAddress'],
  ['one with an address', live('v1/Service', ADDRESS, BALANCER), 'Healthy'],
  ['an Ingress with no controller', live('networking.k8s.io/v1/Ingress', {}), 'Progressing NoAddress'],
  ['an Ingress with an address', live('networking.k8s.io/v1/Ingress', ADDRESS), 'Healthy'],
  ['a new autoscaler', scaler(), 'Progressing NotScaling'],
  ['one at its maximum', scaler('AbleToScale=True', 'ScalingActive=True', 'ScalingLimited=True'), 'Healthy'],
  ['one with no metrics yet', scaler('AbleToScale=True', 'ScalingActive=False/NoMetric'), 'Progressing NotScaling'],
  ['one whose target is at 0', scaler('AbleToScale=True', 'ScalingActive=False/ScalingDisabled'), 'Healthy'],
  ['one that shares its Pods', scaler('ScalingActive=False/AmbiguousSelector'), 'Failed CannotScale'],
  ['one in version 1', live('autoscaling/v1/HorizontalPodAutoscaler', { desiredReplicas: 2 }), 'Healthy'],
  ['an established CRD', crd('NamesAccepted=True', 'Established=True'), 'Healthy'],
  ['a new CRD', crd(), 'Progressing NotEstablished'],
  ['a CRD whose names are taken', crd('NamesAccepted=False/KindConflict'), 'Failed NamesRefused'],
  ['an available APIService', apiService('Available=True'), 'Healthy'],
  ['one with no backend', apiService('Available=False/MissingEndpoints'), 'Progressing NotAvailable'],
  ['a CronJob', live('batch/v1/CronJob', {}), 'Healthy'],
  ['a disruption budget', live('policy/v1/PodDisruptionBudget', { observedGeneration: 1 }), 'Healthy'],
  ['a NetworkPolicy', live('networking.k8s.io/v1/NetworkPolicy'), 'Healthy'],
  ['a ConfigMap on its way out', live('v1/ConfigMap', {}, {}, { deletionTimestamp: 'now' }), 'Progressing Terminating'],
  ['a custom resource that is Ready', database(conditions('Ready=True')), 'Healthy'],
  ['one that is not', database(conditions('Ready=False/Starting')), 'Progressing NotReady'],
  ['one that reconciles', database(conditions('Ready=True', 'Reconciling=True')), 'Progressing Reconciling'],
  ['one that is stalled', database(conditions('Ready=True', 'Reconciling=True', 'Stalled=True')), 'Failed Stalled'],
  ['one that its operator has not seen', database(), 'Unknown NoStatus'],
  ['one with an empty status', database({}), 'Unknown NoStatus'],
  ['one with only a phase', database({ phase: 'Running' }), 'Unknown NoRule'],
  ['one that is merely not stalled', database(conditions('Stalled=False')), 'Unknown NoRule'],
  ['one that was Ready before the edit', database({ observedGeneration: 1, ...conditions('Ready=True') }), UNSEEN],
  ['the same, said in a string', database({ observedGeneration: '1', ...conditions('Ready=True') }), UNSEEN],
  ['the same, said in the condition', database({ observedGeneration: 2, ...conditions('Ready=True@1') }), UNSEEN],
  ['the same, said in another condition', database(conditions('Ready=True', 'Synced=True@1')), UNSEEN],
  ['one that was stalled before the edit', database(conditions('Stalled=True@1', 'Ready=False@2')), UNSEEN],
  ['one with a condition of a past event', database(conditions('Ready=True@2', 'Migrated=True@1')), 'Healthy'],
  ['one whose operator leaves the generation 0', database(conditions('Ready=True@0')), 'Healthy'],
  ['one whose status is nonsense', database({ conditions: [null, 7, { type: {} }] }), 'Unknown NoRule'],
])('%s', (_what, object, expected) => {
  expect(verdict(object)).toBe(expected);
});

const UNREADABLE = { reason: 'TypeUnreadable', message: 'it cannot be read' } as const;
test.each<[string, Json, Json, Json, string]>([
  ['a type with no status is Healthy once applied', undefined, false, {}, 'Healthy'],
  ['also if only the member has its CRD', undefined, undefined, {}, 'Healthy'],
  ['a CRD can declare a status without the subresource', undefined, true, {}, 'Unknown NoStatus'],
  ['an object can have one that is not declared', { phase: 'Error' }, false, {}, 'Unknown NoRule'],
  ['a type that no server was asked about may have one', undefined, undefined, { version: '' }, 'Unknown NoStatus'],
  ['so may one whose CRD cannot be read', undefined, UNREADABLE, {}, 'Unknown TypeUnreadable'],
])('%s', (_promise, status, declared, type, expected) => {
  const profiles = { ...NO_PROFILES, declaresStatus: () => declared };
  expect(verdict(database(status), profiles, { hasStatus: false, ...type })).toBe(expected);
});

describe('a message', () => {
  const messageOf = (object: Json) => healthOf(object, typeOf(object), NO_PROFILES).message;

  test('stays the same while Pods come up', () => {
    const stages = [{ updatedReplicas: 1 }, { replicas: 4 }, { availableReplicas: 1 }, { availableReplicas: 2 }];
    expect(new Set(stages.map((status) => messageOf(deployment(status)))).size).toBe(1);
  });

  test('gives a reason, unless that is free text', () => {
    const ready = (reason: string) => database({ conditions: [{ type: 'Ready', status: 'False', reason }] });
    expect(messageOf(ready('NoQuorum'))).toBe('its condition Ready is False (NoQuorum)');
    expect(messageOf(ready('cannot log in with hunter2'))).toBe('its condition Ready is False');
  });
});

test("a pull member's copy is judged from its manifest and its reported status", () => {
  const { metadata, ...rest } = deployment();
  const manifest = { ...rest, metadata: { name: metadata.name }, status: UP };
  const reported = (status: Json, generation: number) => verdict(reportedObject(manifest, status, generation));
  expect([reported(UP, 2), reported(UP, 3), reported(undefined, 0)]).toEqual(['Healthy', UNSEEN, UNSEEN]);
});

test('no status is asked for where it cannot matter', () => {
  const asks = (object: Json, profiles = NO_PROFILES, type: Json = {}) => [
    dependsOnStatus(typeOf(object, type), profiles),
    dependsOnStatus(typeOf(object, type), profiles, object),
  ];
  const opted = profiled('deployments.apps', { health: [{ healthy: 'true' }] });
  expect(asks(live('v1/ConfigMap'))).toEqual([false, false]);
  expect(asks(live('v1/ConfigMap'), profiled('configmaps', { health: [{ healthy: 'has(obj.data)' }] }))).toEqual([
    true,
    true,
  ]);
  expect(asks(live('v1/Service'))).toEqual([true, false]);
  expect(asks(live('v1/Service', {}, BALANCER))).toEqual([true, true]);
  expect(asks(deployment(), opted)).toEqual([true, false]);
  expect(asks(database())).toEqual([true, true]);
  expect(asks(database(), NO_PROFILES, { hasStatus: false })).toEqual([false, false]);
  expect(asks(live('monitoring.coreos.com/v1/ServiceMonitor'))).toEqual([false, false]);
});

test("Gardener's messages give a condition's status and reason as they are", () => {
  const status = { conditions: [{ type: 'Available', status: 'Degraded', reason: 'Some Pods not ready' }] };
  expect(whyUnhealthy(live('monitoring.coreos.com/v1/Prometheus', status))).toBe(
    'its condition Available is Degraded (Some Pods not ready)',
  );
});
