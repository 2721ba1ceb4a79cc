// What a real API server makes of aggregated statuses and of collectors' results.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { aggregate, hidesRollout } from '../../../src/features/status/aggregate.js';
import { writeAccepted } from '../../../src/features/status/refusals.js';
import { KubeClient } from '../../../src/kube/client.js';
import { ensureCrds } from '../../../src/kube/crds.js';
import { findBinary } from '../../../src/tools/sandbox/binaries.js';
import { parseJson, stringifyJson } from '../../../src/util/json.js';
import { until, type Json } from '../../support/api.js';
import { crdOf, CRDS } from '../../support/crds.js';
import { useCluster } from '../../support/servers.js';
import { collect, range, select } from './collect-support.js';

const hub = useCluster();
const at = (day: number) => `2024-01-0${day}T00:00:00Z`;
const is = (type: string, status = 'True') => ({
  type,
  status,
  reason: 'Because',
  message: '',
  lastTransitionTime: at(1),
});
const labels = { app: 'a' };
const podSpec = { containers: [{ name: 'a', image: 'a' }] };
const workload = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec } };
const jobSpec = { template: { spec: { ...podSpec, restartPolicy: 'Never' } } };
let created = 0;

async function kubectl(...args: string[]) {
  const flags = [`--kubeconfig=${hub.kubeconfig}`, `--cache-dir=${hub.sandbox.dir}/kubectl`];
  return (await promisify(execFile)(findBinary('kubectl')!, [...flags, ...args])).stdout;
}

/** Makes an object, and gives a function that writes the aggregate of some members' statuses to it. */
async function hubObject(apiVersion: string, kind: string, spec: Json) {
  const plural = kind === 'Ingress' ? 'ingresses' : `${kind.toLowerCase()}s`;
  const path = `${apiVersion === 'v1' ? '/api' : '/apis'}/${apiVersion}/namespaces/default/${plural}`;
  const name = `o${created++}`;
  let object = await hub.api.create(path, { apiVersion, kind, metadata: { name }, spec });
  return async (...statuses: Json[]) => {
    object = await hub.api.replace(`${path}/${name}/status`, { ...object, status: aggregate(object, statuses) });
    return object.status;
  };
}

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

describe('a status that the hub refuses', () => {
  let client: KubeClient;
  const text = { type: 'string' };
  beforeAll(async () => {
    client = await KubeClient.connect({ path: hub.kubeconfig });
    const item = {
      type: 'object',
      required: ['type', 'reason'],
      properties: { type: { ...text, enum: ['Ready'] }, status: text, reason: { ...text, minLength: 1 } },
    };
    const properties = {
      observedGeneration: { type: 'integer' },
      size: { type: 'integer' },
      phase: { ...text, enum: ['Ready'] },
      zones: { type: 'object', additionalProperties: { type: 'integer' } },
      conditions: { type: 'array', items: item },
    };
    const crd = crdOf('example.com', 'Widget');
    crd.spec.versions[0].schema.openAPIV3Schema.properties = {
      status: { type: 'object', required: ['phase', 'size'], properties },
    };
    await hub.api.create(CRDS, crd);
    await until(() => hub.api.find('/apis/example.com/v1/widgets'));
  });
  afterAll(() => client.close());

  const ready = { phase: 'Ready', size: 1 };
  const met = (type: string, reason?: string) => ({ type, status: 'True', reason });
  const once = { startTime: at(1), active: 1 };
  test.each<[string, string, Json, Json[], Json]>([
    ['Job', 'more ready than active Pods', jobSpec, [{ ...once, ready: 2 }], once],
    ['Job', 'indexes that its spec lacks', jobSpec, [{ ...once, completedIndexes: '0' }], once],
    [
      'Job',
      'a count that falls',
      jobSpec,
      [
        { ...once, failed: 2 },
        { ...once, failed: 1 },
      ],
      { ...once, failed: 2 },
    ],
    [
      'Deployment',
      'fewer collisions',
      workload,
      [{ collisionCount: 2 }, { replicas: 1 }],
      { collisionCount: 2, replicas: 1 },
    ],
    ['Deployment', 'too many available Pods', workload, [{ replicas: 1, availableReplicas: 1 }], { replicas: 1 }],
    [
      'Service',
      'an address that its type cannot have',
      { ports: [{ port: 80 }] },
      [{ loadBalancer: { ingress: [{ hostname: 'a' }] } }],
      { loadBalancer: {} },
    ],
    [
      'Pod',
      'another class of service',
      podSpec,
      [{ phase: 'Running', qosClass: 'Burstable' }],
      { phase: 'Running', qosClass: 'BestEffort' },
    ],
    ['Widget', 'no value for a required number', {}, [{ phase: 'Ready' }], { phase: 'Ready', size: 0 }],
    [
      'Widget',
      'a value of another type',
      {},
      [{ ...ready, zones: { 'a.b': 'x', c: 1 } }],
      { ...ready, zones: { c: 1 } },
    ],
    [
      'Widget',
      'a condition without a reason',
      {},
      [{ ...ready, conditions: [met('Ready')] }],
      { ...ready, conditions: [met('Ready', 'Unknown')] },
    ],
    [
      'Widget',
      'an unknown condition, so that the rest is not current',
      {},
      [{ ...ready, observedGeneration: 1, conditions: [met('Degraded', 'A'), met('Ready', 'B')] }],
      { ...ready, observedGeneration: 0, conditions: [met('Ready', 'B')] },
    ],
    ['Widget', 'an unknown phase, so that the old one goes', {}, [ready, { ...ready, phase: 'Broken' }], undefined],
  ])('%s with %s', async (kind, _what, spec, reports, expected) => {
    const group = ({ Job: 'batch', Deployment: 'apps', Widget: 'example.com' } as Json)[kind] ?? '';
    const type = { group, version: 'v1', resource: `${kind.toLowerCase()}s` };
    const head = { apiVersion: group ? `${group}/v1` : 'v1', kind, metadata: { name: `o${created++}` } };
    let object: Json = await client.create(type, 'default', { ...head, spec });
    const write = (value: Json) =>
      client.jsonPatch(type, object.metadata, [{ op: 'add', path: '/status', value }], 'status') as Json;
    for (const report of reports.slice(0, -1)) object = await write(report);
    await expect(write(reports.at(-1))).rejects.toMatchObject({ status: 422 });
    expect((await writeAccepted(object, reports.at(-1), write)).written.status).toEqual(expected);
  });
});

describe("collectors' results", () => {
  const CONTROL = 'control.kubestellar.io';
  const apiVersion = `${CONTROL}/v1alpha1`;
  const COMBINED = `/apis/${apiVersion}/namespaces/default/combinedstatuses`;
  let client: KubeClient;
  beforeAll(async () => {
    client = await KubeClient.connect({ path: hub.kubeconfig });
    const names = ['combinedstatuses', 'statuscollectors', 'workstatuses'].map((plural) => `${plural}.${CONTROL}`);
    expect(await ensureCrds(client, names)).toEqual([]);
  });
  afterAll(() => client.close());

  async function stored(results: unknown[]) {
    const name = `o${created++}`;
    const body = stringifyJson({ apiVersion, kind: 'CombinedStatus', metadata: { name }, results });
    expect((await hub.api.raw('POST', `${COMBINED}?fieldValidation=Strict`, body)).status).toBe(201);
    return (parseJson((await hub.api.raw('GET', `${COMBINED}/${name}`)).text) as Json).results;
  }

  test('awkward values come back unchanged', async () => {
    const values = [
      ...['0.0 / 0.0', '1.0 / 0.0', '-1.0 / 0.0', '-0.0', '1e18', '1e20', '1e21', '1e-7', '9223372036854775807'],
      ...['18446744073709551615u', 'null', 'false', '""', '[]', '{}', 'b"\\xff"', 'duration("1.5s")', 'int'],
      ...['"😀".substring(1)', '"\\u0000<\\u2028"', '{"😀".substring(1): null, "__proto__": 1, 2: true}'],
    ];
    const results = [
      collect(select(...values), { a: {} }),
      collect(select(...values.map((value) => `[${value}, {"a": ${value}}]`)), { a: {} }),
    ];
    expect(results.map(({ rows, rowErrors }) => [rows?.length, rowErrors])).toEqual([
      [1, undefined],
      [1, undefined],
    ]);
    results.push(
      collect(select('{}["😀".substring(1)]', `{}["${'😀'.repeat(200)}"]`, `{}["a${'😀'.repeat(200)}"]`), { a: {} }),
      collect({ combinedFields: ['AVG', 'MIN'].map((type) => ({ name: type, type, subject: '1' })) }, {}),
      collect(select('1'), {}),
      collect({}, {}),
    );
    expect(await stored(results)).toEqual(results);
  });

  test('a result that is too large loses rows and says so, and eight such can be stored', async () => {
    const clusters = Object.fromEntries(range(100).map((n) => [`c${n}`, { s: '<'.repeat(1000) }]));
    const result = collect({ ...select('returned.status.s'), limit: 100 }, clusters);
    expect(result.aggregationErrors?.[0]?.error).toContain('Only 21 of 100 rows fit');
    expect(await stored(range(8).map(() => result))).toHaveLength(8);
  });

  test("a CombinedStatus's columns show its labels", async () => {
    const metadata = { name: 'labelled', labels: { 'status.kubestellar.io/binding-policy': 'web' } };
    await hub.api.create(COMBINED, { apiVersion, kind: 'CombinedStatus', metadata });
    expect(await kubectl('get', 'combinedstatus', 'labelled')).toMatch(/BINDINGPOLICY\nlabelled +web\n/);
  });

  test('a StatusCollector keeps its mistakes for the controller, and gets a limit', async () => {
    const spec = {
      ...select('1'),
      filter: '(',
      groupBy: select('2').select,
      combinedFields: [{ name: '', type: 'MEAN', subject: '1' }],
    };
    const collector = { apiVersion, kind: 'StatusCollector', metadata: { name: 'a' }, spec };
    expect((await hub.api.create(`/apis/${apiVersion}/statuscollectors`, collector)).spec).toEqual({
      ...spec,
      limit: 20,
    });
  });

  test('a WorkStatus keeps any status', async () => {
    const path = `/apis/${apiVersion}/namespaces/default/workstatuses`;
    const spec = { sourceRef: { group: '', version: 'v1', resource: 'pods', kind: 'Pod', namespace: '', name: 'a' } };
    await hub.api.create(path, { apiVersion, kind: 'WorkStatus', metadata: { name: 'a' }, spec });
    const status = { any: [{ thing: 1 }] };
    expect(await hub.api.patch(`${path}/a/status`, { status })).toMatchObject({ spec, status });
  });
});
