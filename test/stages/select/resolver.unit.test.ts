import { describe, expect, test } from 'vitest';
import { withConditions } from '../../../src/api/conditions.js';
import { BindingPolicyResolver } from '../../../src/stages/select/resolver.js';

const object = (name: string, namespace?: string, resource = 'configmaps', group = '') => ({
  group,
  version: 'v1',
  resource,
  namespace,
  name,
});
const A = object('a', 'x');

function noted(spec = {}) {
  const resolver = new BindingPolicyResolver();
  resolver.noteBindingPolicy({ metadata: { name: 'p', uid: 'u1' }, spec });
  return resolver;
}

describe.each(['other', 'constructor', '__proto__', ''])('with the unknown key %j', (key) => {
  test('queries give nothing, and deleting does nothing', () => {
    const resolver = noted();
    resolver.deleteResolution(key);
    expect(resolver.generateBinding(key)).toBeUndefined();
    expect(resolver.compareBinding(key, {})).toBe(false);
    expect(resolver.removeObjectIdentifier(key, A)).toBe(false);
    expect(resolver.resolutionExists(key)).toBe(false);
    expect(resolver.resolutionRequiresSingletonReportedState(key)).toBe(false);
    expect(resolver.resolutionExists('p')).toBe(true);
  });

  test('the other operations throw, and say what to do', () => {
    const resolver = noted();
    const message = `BindingPolicy "${key}" has no resolution; call noteBindingPolicy first.`;
    expect(() => resolver.getOwnerReference(key)).toThrow(message);
    expect(() => resolver.ensureObjectIdentifierWithVersion(key, A, '1')).toThrow(message);
    expect(() => resolver.getObjectIdentifiers(key)).toThrow(message);
    expect(() => resolver.setDestinations(key, [])).toThrow(message);
  });
});

test('ensuring and removing say whether anything changed', () => {
  const resolver = noted();
  const ensure = (version: string, options = {}) =>
    resolver.ensureObjectIdentifierWithVersion('p', A, version, options);
  expect([ensure('1'), ensure('1'), ensure('2'), ensure('2', { createOnly: true })]).toEqual([true, false, true, true]);
  expect([resolver.removeObjectIdentifier('p', A), resolver.removeObjectIdentifier('p', A)]).toEqual([true, false]);
});

test('noting a policy again keeps its objects and takes its new owner, until it is deleted', () => {
  const resolver = noted();
  resolver.ensureObjectIdentifierWithVersion('p', A, '1');
  resolver.noteBindingPolicy({ metadata: { name: 'p', uid: 'u2' } });
  expect(resolver.getOwnerReference('p')).toMatchObject({
    kind: 'BindingPolicy',
    name: 'p',
    uid: 'u2',
    controller: true,
  });
  resolver.getObjectIdentifiers('p').pop()!.name = 'changed';
  expect(resolver.getObjectIdentifiers('p')).toEqual([A]);
  resolver.deleteResolution('p');
  expect(resolver.resolutionExists('p')).toBe(false);
});

test.each([
  [{ wantSingletonReportedState: true }, ['a'], true],
  [{ downsync: [{}, { wantSingletonReportedState: true }] }, ['a'], true],
  [{ wantSingletonReportedState: true }, [], false],
  [{ wantSingletonReportedState: true }, ['a', 'b'], false],
  [{}, ['a'], false],
])('%j for %j requires singleton status: %s', (spec, clusters, required) => {
  const resolver = noted(spec);
  resolver.setDestinations('p', clusters);
  expect(resolver.resolutionRequiresSingletonReportedState('p')).toBe(required);
});

test('a Binding is sorted by type, then by the bytes of namespace/name, and compared in any order', () => {
  const resolver = noted();
  const namespaced = [
    object('z', 'a-b'),
    object('B', 'a'),
    object('a', 'a'),
    object('a', 'a', 'secrets'),
    object('a', 'a', 'x', 'apps.io'),
    object('a', 'a', 'x', 'apps'),
  ];
  const clusterScoped = [object('\uff5e'), object('😀')];
  for (const each of [...namespaced, ...clusterScoped].reverse())
    resolver.ensureObjectIdentifierWithVersion('p', each, '1');
  resolver.setDestinations('p', ['c2', 'c10']);
  const spec = resolver.generateBinding('p')!;
  const entries = (objects: object[]) => objects.map((each) => ({ ...each, resourceVersion: '1' }));
  expect(spec).toEqual({
    workload: { clusterScope: entries(clusterScoped), namespaceScope: entries(namespaced) },
    destinations: [{ clusterId: 'c10' }, { clusterId: 'c2' }],
  });

  spec.workload!.namespaceScope!.reverse();
  spec.destinations!.reverse();
  expect(resolver.compareBinding('p', spec)).toBe(true);
  expect(resolver.compareBinding('p', { ...spec, destinations: [{ clusterId: 'c2' }] })).toBe(false);
  expect(resolver.compareBinding('p', { ...spec, workload: {} })).toBe(false);
  spec.workload!.clusterScope![0]!.resourceVersion = '2';
  expect(resolver.compareBinding('p', spec)).toBe(false);
});

test("a condition keeps its transition time until its status changes, and others' conditions stay", () => {
  const finding = { type: 'Synced', status: 'True', reason: 'A', message: 'm' } as const;
  const present = withConditions([], [{ ...finding, type: 'Other' }, finding], new Date(0));
  const after = (change: object) => withConditions(present, [{ ...finding, ...change }], new Date(60_000));
  expect(after({})).toEqual(present);
  expect(after({ reason: 'B' })[1]).toMatchObject({ reason: 'B', lastTransitionTime: '1970-01-01T00:00:00Z' });
  expect(after({ status: 'False' })).toMatchObject([present[0], { lastTransitionTime: '1970-01-01T00:01:00Z' }]);
});
