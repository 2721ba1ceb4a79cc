// What a real API server makes of aggregated statuses and of collectors' results.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { writeAccepted } from '../../../../src/features/status/refusals.js';
import { KubeClient } from '../../../../src/kube/client.js';
import { until, type Json } from '../../../support/api.js';
import { crdOf, CRDS } from '../../../support/crds.js';
import { at, hub, jobSpec, nextNumber, podSpec, workload } from './setting.js';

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
    const head = { apiVersion: group ? `${group}/v1` : 'v1', kind, metadata: { name: `o${nextNumber()}` } };
    let object: Json = await client.create(type, 'default', { ...head, spec });
    const write = (value: Json) =>
      client.jsonPatch(type, object.metadata, [{ op: 'add', path: '/status', value }], 'status') as Json;
    for (const report of reports.slice(0, -1)) object = await write(report);
    await expect(write(reports.at(-1))).rejects.toMatchObject({ status: 422 });
    expect((await writeAccepted(object, reports.at(-1), write)).written.status).toEqual(expected);
  });
});
