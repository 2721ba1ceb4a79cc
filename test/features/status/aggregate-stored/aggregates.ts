// What a real API server makes of aggregated statuses and of collectors' results.
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { hidesRollout } from '../../../../src/features/status/aggregate.js';
import type { Json } from '../../../support/api.js';
import { at, created, hub, hubObject, is, jobSpec, kubectl, workload } from './setting.js';

describe('aggregated statuses', () => {
  beforeAll(async () => {
    await hub.api.create('/api/v1/namespaces/default/serviceaccounts', { metadata: { name: 'default' } });
  });

  const replicas = (all: number, ready: number) => ({ replicas: all, readyReplicas: ready, availableReplicas: ready });
  const pod = (phase: string, n: number, state: Json) => ({
    phase,
    qosClass: n === 1 ? 'BestEffort' : 'Burstable',
    podIP: `192.0.2.${n}`,
    podIPs: [{ ip: `192.0.2.${n}` }],
    hostIP: `198.51.100.${n}`,
    hostIPs: [{ ip: `198.51.100.${n}` }],
    startTime: at(n),
    conditions: [is('Ready', phase === 'Running' ? 'True' : 'False')],
    containerStatuses: [{ name: 'a', image: 'a', imageID: `${n}`, ready: phase === 'Running', restartCount: 0, state }],
  });
  const balanced = (address: Json) => ({ loadBalancer: { ingress: [address] } });
  const metric = (averageValue: string) => [{ type: 'Resource', resource: { name: 'cpu', current: { averageValue } } }];
  const job = (name: string, uid: string) => [{ apiVersion: 'batch/v1', kind: 'Job', namespace: 'default', name, uid }];

  test.each<[string, string, Json, Json[]]>([
    [
      'Deployment',
      'apps/v1',
      workload,
      [
        { ...replicas(2, 2), updatedReplicas: 2, conditions: [is('Available')] },
        { ...replicas(3, 1), unavailableReplicas: 2, collisionCount: 2, conditions: [is('ReplicaFailure')] },
        { ...replicas(1, 0), collisionCount: 1 },
      ],
    ],
    ['ReplicaSet', 'apps/v1', workload, [{ ...replicas(2, 2), fullyLabeledReplicas: 2 }, replicas(3, 1)]],
    [
      'DaemonSet',
      'apps/v1',
      workload,
      [
        { desiredNumberScheduled: 1, numberReady: 1, numberAvailable: 1 },
        { desiredNumberScheduled: 5, numberUnavailable: 5, numberMisscheduled: 1, collisionCount: 1 },
      ],
    ],
    [
      'StatefulSet',
      'apps/v1',
      workload,
      [
        { ...replicas(2, 2), currentReplicas: 2, currentRevision: 'a', updateRevision: 'a', collisionCount: 0 },
        { ...replicas(3, 1), updatedReplicas: 3, currentRevision: 'a', updateRevision: 'b', collisionCount: 1 },
      ],
    ],
    [
      'CronJob',
      'batch/v1',
      { schedule: '@daily', jobTemplate: { spec: jobSpec } },
      [
        { active: job('a', '1'), lastScheduleTime: at(1) },
        { active: job('a', '2'), lastScheduleTime: at(2), lastSuccessfulTime: at(1) },
      ],
    ],
    [
      'Service',
      'v1',
      { type: 'LoadBalancer', ports: [{ port: 80 }] },
      [
        { ...balanced({ ip: '192.0.2.1', ipMode: 'VIP' }), conditions: [is('Ready')] },
        balanced({ ip: '192.0.2.2', ipMode: 'VIP' }),
        balanced({ hostname: 'a.example' }),
      ],
    ],
    ['Service', 'v1', { ports: [{ port: 80 }] }, [{ loadBalancer: {} }, balanced({ ip: '192.0.2.2', ipMode: 'VIP' })]],
    [
      'Ingress',
      'networking.k8s.io/v1',
      { defaultBackend: { service: { name: 'a', port: { number: 80 } } } },
      [balanced({ ip: '192.0.2.1', ports: [{ port: 80, protocol: 'TCP' }] }), balanced({ hostname: 'a.example' })],
    ],
    [
      'PersistentVolumeClaim',
      'v1',
      { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
      [
        { phase: 'Bound', accessModes: ['ReadWriteOnce'], capacity: { storage: '1Gi' } },
        { phase: 'Bound', accessModes: ['ReadWriteMany'], capacity: { storage: '2Gi' }, conditions: [is('Resizing')] },
        { phase: 'Lost' },
      ],
    ],
    [
      'Pod',
      'v1',
      jobSpec.template.spec,
      [
        pod('Running', 1, { running: { startedAt: at(1) } }),
        pod('Succeeded', 2, { terminated: { exitCode: 0, finishedAt: at(2) } }),
        pod('Failed', 3, { terminated: { exitCode: 1, finishedAt: at(3) } }),
      ],
    ],
    [
      'HorizontalPodAutoscaler',
      'autoscaling/v2',
      { maxReplicas: 5, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'a' } },
      [
        { desiredReplicas: 1, currentMetrics: metric('1m'), lastScaleTime: at(1), conditions: [is('AbleToScale')] },
        { desiredReplicas: 3, currentMetrics: metric('5m'), lastScaleTime: at(2) },
      ],
    ],
    [
      'PodDisruptionBudget',
      'policy/v1',
      { minAvailable: 1 },
      [
        {
          currentHealthy: 2,
          disruptionsAllowed: 1,
          conditions: [{ ...is('DisruptionAllowed'), observedGeneration: 1 }],
        },
        { currentHealthy: 1, disruptedPods: { a: at(1) }, conditions: [is('DisruptionAllowed', 'False')] },
      ],
    ],
  ])('%s status accepts each pair of reports, one after another', async (kind, apiVersion, spec, reports) => {
    const write = await hubObject(apiVersion, kind, spec);
    const members = [...reports, undefined];
    for (const a of members) for (const b of members) await expect(write(a, b)).resolves.toBeDefined();
  });

  const two = { ...replicas(2, 2), updatedReplicas: 2 };
  const nodes = { desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2 };
  test.each<[string, Json, Json[]]>([
    ['Deployment', { replicas: 2 }, [two, { ...two, replicas: 3 }, { ...two, availableReplicas: 1 }]],
    ['DaemonSet', {}, [nodes, { ...nodes, numberAvailable: 1 }, { ...nodes, updatedNumberScheduled: 1 }]],
    [
      'StatefulSet',
      { replicas: 2 },
      [
        { ...two, updateRevision: 'b' },
        { ...two, updatedReplicas: 1 },
      ],
    ],
    ['StatefulSet', { replicas: 2, updateStrategy: { type: 'RollingUpdate' } }, [two, { ...two, updateRevision: 'b' }]],
  ])("a %s's rollout is judged as kubectl judges it", async (kind, spec, reports) => {
    const write = await hubObject('apps/v1', kind, { ...workload, ...spec });
    const name = `o${created - 1}`;
    for (const report of reports) {
      const status = await write({ ...report, observedGeneration: 1 });
      const object = await hub.api.get(`/apis/apps/v1/namespaces/default/${kind.toLowerCase()}s/${name}`);
      const verdict = await kubectl('rollout', 'status', '--watch=false', `${kind}/${name}`);
      expect(hidesRollout(object, status, [undefined]), verdict).toBe(!/^waiting/i.test(verdict));
    }
  });

  const running = { startTime: at(3), active: 2, ready: 1, uncountedTerminatedPods: { failed: ['uid'] } };
  const complete = (day: number) => ({
    startTime: at(day),
    completionTime: at(day + 1),
    succeeded: 2,
    conditions: [is('SuccessCriteriaMet'), is('Complete')],
  });
  const failed = { startTime: at(2), failed: 3, conditions: [is('FailureTarget'), is('Failed')] };
  const types = (status: Json) => status.conditions?.map(({ type }: Json) => type);

  test('a Job completes when the last member does, and stays so when a silent one is added', async () => {
    const write = await hubObject('batch/v1', 'Job', jobSpec);
    expect(await write(running, undefined)).toMatchObject({ startTime: at(3) });
    expect(types(await write(complete(3), running))).toBeUndefined();
    const finished = await write(complete(3), complete(5));
    expect(finished).toMatchObject({ ...complete(5), startTime: at(3), conditions: [{}, { type: 'Complete' }] });
    expect(await write(complete(3), complete(5), undefined)).toEqual(finished);
  });

  test('a Job fails when the first member does', async () => {
    const write = await hubObject('batch/v1', 'Job', jobSpec);
    expect(types(await write(complete(1), running))).toBeUndefined();
    expect(types(await write(complete(1), running, failed))).toEqual(['FailureTarget', 'Failed']);
    expect(await write(complete(1))).toMatchObject({ failed: 3, conditions: [{}, { type: 'Failed' }] });
  });

  test.each([
    ['a Job', jobSpec, {}],
    ['a parked Job', { ...jobSpec, suspend: true }, {}],
    ['an indexed Job', { ...jobSpec, completionMode: 'Indexed', completions: 3 }, { completedIndexes: '0,1' }],
  ])('%s accepts any history of reports, and a repeated one changes nothing', async (_what, spec, indexes) => {
    const report = fc.constantFrom<Json>(
      undefined,
      running,
      { ...running, startTime: at(8), succeeded: 1, failed: 1, terminating: 1 },
      { conditions: [is('Suspended')] },
      { ...running, conditions: [is('FailureTarget')] },
      { ...running, conditions: [is('SuccessCriteriaMet')] },
      { ...complete(1), ...indexes },
      complete(5),
      // Before Kubernetes 1.31 there were no interim conditions.
      { ...complete(2), conditions: [is('Complete')] },
      { active: 1, conditions: [is('Failed')] },
      failed,
    );
    const history = fc.array(fc.array(report, { minLength: 1, maxLength: 2 }), { minLength: 4, maxLength: 4 });
    const accepts = fc.asyncProperty(history, async (steps) => {
      const write = await hubObject('batch/v1', 'Job', spec);
      for (const statuses of steps) expect(await write(...statuses)).toEqual(await write(...statuses));
    });
    await fc.assert(accepts, { seed: 5, numRuns: 25 });
  });
});
