import { expect, test } from 'vitest';
import { aggregate, hidesRollout } from '../../../src/features/status/aggregate.js';
import type { Json } from '../../support/api.js';

const object = (apiVersion: string, kind: string, spec = {}): Json => ({ apiVersion, kind, metadata: {}, spec });
const widget = object('example.com/v1', 'Job');
const at = (day: number) => `2024-01-0${day}T00:00:00Z`;
const condition = (type: string, status: string, day = 1, reason = `Day${day}`) => ({
  type,
  status,
  reason,
  lastTransitionTime: at(day),
});

test.each<[string, Json[], Json]>([
  ['no clusters give nothing', [], {}],
  [
    'numbers take the minimum',
    [
      { a: 2, b: 2n ** 60n },
      { a: 1.5, b: 2n ** 60n + 1n },
    ],
    { a: 1.5, b: 2n ** 60n },
  ],
  ['a count that is left out is 0', [{ a: 2 }, { a: null }], { a: 0 }],
  [
    'trouble takes the maximum',
    [{ failed: 1, unavailableReplicas: 2 }, { failed: 3 }],
    { failed: 3, unavailableReplicas: 2 },
  ],
  [
    'booleans are ANDed',
    [
      { a: true, b: true, c: true },
      { a: true, b: false },
    ],
    { a: true, b: false, c: false },
  ],
  [
    'strings must agree',
    [
      { a: 'x', b: 'x', c: 'x' },
      { a: 'x', b: 'y' },
    ],
    { a: 'x' },
  ],
  ['a silent cluster is not ready', [{ n: 1, ok: true, phase: 'Ready', m: { a: 1 } }, undefined], { n: 0, ok: false }],
  ['a phase of trouble shows', [{ phase: 'Pending' }, { phase: 'Failed' }, undefined], { phase: 'Failed' }],
  ['maps and lists merge', [{ l: [{ name: 'a', n: 2 }] }, { l: [{ name: 'a', n: 1 }] }], { l: [{ name: 'a', n: 1 }] }],
  [
    'shapes must agree',
    [
      { a: [1], b: {}, c: 1 },
      { a: [1, 2], b: [], c: '1' },
    ],
    {},
  ],
  [
    'items about different things do not merge',
    [
      { a: [{ name: 'a', n: 1 }], b: [{ ip: 'a' }] },
      { a: [{ name: 'b', n: 1 }], b: [{ ip: 'b' }] },
    ],
    {},
  ],
  [
    'times span the clusters',
    [
      { startTime: at(1), lastScaleTime: at(1), other: at(1) },
      { startTime: at(2), lastScaleTime: at(2), other: at(2) },
    ],
    { startTime: at(1), lastScaleTime: at(2) },
  ],
  [
    'any key is a key',
    [JSON.parse('{"__proto__":{"a":2},"constructor":1}'), JSON.parse('{"__proto__":{"a":1}}')],
    JSON.parse('{"__proto__":{"a":1},"constructor":0}'),
  ],
])('%s', (_promise, statuses, expected) => {
  expect(JSON.stringify(Object.keys(aggregate(widget, statuses)))).toBe(JSON.stringify(Object.keys(expected)));
  expect(aggregate(widget, statuses)).toEqual(expected);
});

const timedOut = condition('Progressing', 'False', 1, 'ProgressDeadlineExceeded');
test.each<[string, Json[], Json]>([
  [
    'True if all are, from the latest',
    [[condition('A', 'True', 2)], [condition('A', 'True')]],
    condition('A', 'True', 2),
  ],
  ['False if any is', [[condition('A', 'True', 2)], [condition('A', 'False')], undefined], condition('A', 'False')],
  ['Unknown if one is', [[condition('A', 'True', 2)], [condition('A', 'Unknown')]], condition('A', 'Unknown')],
  [
    'Unknown if one is silent',
    [[condition('A', 'True'), condition('A', 'True')], undefined],
    condition('A', 'Unknown', 1, 'NotReported'),
  ],
  ['a missed deadline if any is', [[timedOut], [condition('Progressing', 'False', 2)]], timedOut],
  ['a ReplicaFailure if any is', [[condition('ReplicaFailure', 'True')], []], condition('ReplicaFailure', 'True')],
  [
    'as old as its oldest generation',
    [[{ ...condition('A', 'True', 2), observedGeneration: 5 }], [{ ...condition('A', 'True'), observedGeneration: 4 }]],
    { observedGeneration: 4 },
  ],
])('a condition is %s', (_promise, lists, expected) => {
  expect(
    aggregate(
      widget,
      lists.map((conditions) => conditions && { conditions }),
    ),
  ).toMatchObject({ conditions: [expected] });
});

test.each([
  [['Succeeded', 'Succeeded'], 'Succeeded'],
  [['Succeeded', 'Running'], 'Running'],
  [['Running', undefined], 'Pending'],
  [['Pending', 'Failed'], 'Failed'],
])('Pods that are %j are %s', (phases, phase) => {
  expect(
    aggregate(
      object('v1', 'Pod'),
      phases.map((each) => (each ? { phase: each } : undefined)),
    ).phase,
  ).toBe(phase);
});

test('a StatefulSet shows the revisions of a member in mid-rollout', () => {
  const set = object('apps/v1', 'StatefulSet');
  const revisions = (currentRevision: string, updateRevision: string) => ({ currentRevision, updateRevision });
  expect(aggregate(set, [revisions('a', 'a'), revisions('b', 'c')])).toEqual(revisions('b', 'c'));
  expect(aggregate(set, [revisions('a', 'a'), revisions('b', 'b')])).toEqual({});
});

test('a load balancer has addresses only once every cluster has one', () => {
  const service = object('v1', 'Service', { type: 'LoadBalancer' });
  const having = (...hosts: string[]) => ({ loadBalancer: { ingress: hosts.map((hostname) => ({ hostname })) } });
  expect(aggregate(service, [having('a'), having('b', 'a')])).toEqual(having('a', 'b'));
  expect(aggregate(service, [having('a'), undefined])).toEqual({ loadBalancer: {} });
});

const deployment = object('apps/v1', 'Deployment', { replicas: 2 });
const daemons = object('apps/v1', 'DaemonSet');
const done = { replicas: 2, updatedReplicas: 2, availableReplicas: 2, readyReplicas: 2 };
const nodes = (desiredNumberScheduled: number, n: number) => ({
  desiredNumberScheduled,
  updatedNumberScheduled: n,
  numberAvailable: n,
});
test.each<[string, Json, Json[], boolean]>([
  ['finished members', deployment, [done, done], false],
  ['surge Pods', deployment, [done, { ...done, replicas: 3 }], true],
  ['a lag that shows anyway', deployment, [done, { ...done, updatedReplicas: 1 }], false],
  ['a missed deadline, which must get through', deployment, [done, { ...done, conditions: [timedOut] }], false],
  ['a silent member with no replicas wanted', object('apps/v1', 'Deployment', { replicas: 0 }), [{}, undefined], true],
  ['a larger DaemonSet', daemons, [nodes(1, 1), nodes(5, 2)], true],
  ['a silent DaemonSet', daemons, [nodes(1, 1), undefined], true],
  ['finished DaemonSets', daemons, [nodes(1, 1), nodes(5, 5)], false],
  [
    'a DaemonSet updated on delete',
    object('apps/v1', 'DaemonSet', { updateStrategy: { type: 'OnDelete' } }),
    [undefined],
    false,
  ],
  [
    'a StatefulSet in mid-rollout',
    object('apps/v1', 'StatefulSet', { replicas: 2 }),
    [done, { ...done, updateRevision: 'b' }],
    false,
  ],
  ['a silent, empty StatefulSet', object('apps/v1', 'StatefulSet', { replicas: 0 }), [{}, undefined], true],
  ['another kind', widget, [undefined], false],
])('whether the aggregate hides a rollout with %s', (_what, hub, statuses, hidden) => {
  expect(hidesRollout(hub, aggregate(hub, statuses), statuses)).toBe(hidden);
});
