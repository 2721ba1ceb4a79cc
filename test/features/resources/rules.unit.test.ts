import { expect, test } from 'vitest';
import { identifier } from '../../../src/features/resources/inventory.js';
import { resourceSettingsFrom } from '../../../src/features/resources/settings.js';
import { Workers } from '../../../src/features/resources/workers.js';
import { whyProgressing, whyUnhealthy } from '../../../src/model/health/gardener.js';
import type { Json } from '../../support/api.js';

const conditions = (...rows: string[]) => ({
  conditions: rows.map((row) => row.split(' ')).map(([type, status, reason]) => ({ type, status, reason })),
});
const DONE = conditions('Available True', 'Progressing True NewReplicaSetAvailable');
const daemons = (numberAvailable: number, updatedNumberScheduled: number) => ({
  desiredNumberScheduled: 4,
  numberAvailable,
  updatedNumberScheduled,
});
const monitor = (observedGeneration: number, availableReplicas: number, updatedReplicas: number) => ({
  conditions: ['Available', 'Reconciled'].map((type) => ({ type, status: 'True', observedGeneration })),
  availableReplicas,
  updatedReplicas,
});
const ROLLING = { updateStrategy: { rollingUpdate: { maxUnavailable: '10%', partition: 1 } }, replicas: 2 };

test.each<[string, Json, Json, 'healthy' | 'unhealthy', 'rolling'?]>([
  ['apps/v1 Deployment', {}, DONE, 'healthy'],
  ['apps/v1 Deployment', {}, { ...DONE, replicas: 2 }, 'healthy', 'rolling'],
  ['apps/v1 Deployment', {}, { ...DONE, observedGeneration: 1 }, 'unhealthy', 'rolling'],
  ['apps/v1 Deployment', {}, conditions('Available True', 'Progressing False'), 'unhealthy', 'rolling'],
  ['apps/v1 DaemonSet', ROLLING, daemons(4, 4), 'healthy'],
  ['apps/v1 DaemonSet', ROLLING, daemons(3, 2), 'healthy', 'rolling'],
  ['apps/v1 DaemonSet', ROLLING, daemons(2, 2), 'unhealthy', 'rolling'],
  ['apps/v1 StatefulSet', ROLLING, { readyReplicas: 2, updatedReplicas: 1 }, 'healthy'],
  ['apps/v1 StatefulSet', { replicas: 2 }, { readyReplicas: 2, updatedReplicas: 1 }, 'healthy', 'rolling'],
  ['apps/v1 StatefulSet', {}, {}, 'unhealthy', 'rolling'],
  ['apps/v1 ReplicaSet', { replicas: 0 }, {}, 'healthy'],
  ['v1 ReplicationController', {}, { readyReplicas: 1, ...conditions('ReplicaFailure True') }, 'unhealthy'],
  ['batch/v1 Job', {}, {}, 'healthy'],
  ['batch/v1 Job', {}, conditions('Failed True'), 'unhealthy'],
  ['v1 Pod', {}, { phase: 'Succeeded' }, 'healthy'],
  ['v1 Pod', {}, { phase: 'Pending' }, 'unhealthy'],
  ['v1 Service', { type: 'LoadBalancer' }, {}, 'unhealthy'],
  ['v1 Service', { type: 'LoadBalancer' }, { loadBalancer: { ingress: [{ hostname: 'lb' }] } }, 'healthy'],
  ['apiextensions.k8s.io/v1 CustomResourceDefinition', {}, conditions('NamesAccepted True'), 'unhealthy'],
  ['monitoring.coreos.com/v1 Prometheus', {}, monitor(2, 1, 1), 'healthy'],
  ['monitoring.coreos.com/v1 Prometheus', {}, monitor(1, 1, 1), 'unhealthy', 'rolling'],
  ['monitoring.coreos.com/v1 Prometheus', { replicas: 2 }, monitor(2, 2, 1), 'healthy', 'rolling'],
  ['monitoring.coreos.com/v1 Alertmanager', { replicas: 2 }, monitor(2, 1, 2), 'unhealthy'],
  ['monitoring.coreos.com/v1 Alertmanager', {}, {}, 'unhealthy', 'rolling'],
  ['cert.gardener.cloud/v1alpha1 Certificate', {}, { state: 'Ready' }, 'healthy'],
  ['cert.gardener.cloud/v1alpha1 Certificate', {}, { state: 'Ready', ...conditions('Ready False') }, 'unhealthy'],
  ['cert.gardener.cloud/v1alpha1 Issuer', {}, { state: 'Ready', observedGeneration: 1 }, 'healthy', 'rolling'],
  ['cert.gardener.cloud/v1alpha1 Issuer', {}, { state: 'Error' }, 'unhealthy'],
  ['cert-manager.io/v1 Certificate', {}, {}, 'healthy'],
  ['autoscaling.k8s.io/v1 VerticalPodAutoscaler', {}, conditions('ConfigUnsupported True'), 'unhealthy'],
  ['example.com/v1 Deployment', {}, {}, 'healthy'],
])('%s with %j and %j is %s', (type, spec, status, health, rolling) => {
  const [apiVersion, kind] = type.split(' ');
  const live: Json = {
    apiVersion,
    kind,
    metadata: { generation: 2 },
    spec,
    status: { observedGeneration: 2, ...status },
  };
  expect([whyUnhealthy(live) ? 'unhealthy' : 'healthy', whyProgressing(live) && 'rolling']).toEqual([health, rolling]);
});

test('equivalences that overlap merge, with the built-in ones too', () => {
  const set = (...groups: string[]) => groups.map((group) => ({ group, kind: 'Ingress' }));
  const identify = identifier({ equivalences: [set('a', 'b'), set('b', 'extensions')] });
  const id = (group: string) => identify({ apiVersion: `${group}/v1`, kind: 'Ingress', namespace: '', name: 'x' });
  expect(id('a')).toBe(id('networking.k8s.io'));
  expect(id('a')).not.toBe(id('c'));
});

test('workers are handed on in the order of asking', () => {
  const woken: string[] = [];
  const workers = new Workers(1, (name) => woken.push(name));
  expect(['a', 'b', 'c', 'a'].map((name) => workers.acquire(name))).toEqual([true, false, false, true]);
  workers.release('a');
  expect([woken, workers.acquire('c'), workers.acquire('b')]).toEqual([['b'], false, true]);
});

test.each([
  [{ namespaces: [''] }, /needs --resources-namespaces/],
  [{ namespaces: ['a/b'] }, /"a\/b" is not a namespace/],
  [{ class: 'two words' }, /--resource-class/],
  [{ workers: 0 }, /--resources-workers/],
  [{ syncPeriodMs: 0 }, /--resources-sync-period/],
])('%j is refused, naming the flag', (given, message) => {
  expect(() => resourceSettingsFrom({ namespaces: ['*'], ...given })).toThrow(message);
});
