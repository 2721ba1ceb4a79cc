import { expect, test } from 'vitest';
import { isDerived, typesWithin } from '../../src/apply/contents.js';
import { Catalog } from '../../src/model/catalog.js';

const served = (group: string, kind: string, more = {}) => {
  const names = { singular: kind.toLowerCase(), resource: `${kind.toLowerCase()}s`, shortNames: [] };
  return { group, version: 'v1', kind, namespaced: true, verbs: ['list', 'watch', 'delete'], ...names, ...more };
};
const [configMaps, accounts, things] = [served('', 'ConfigMap'), served('', 'ServiceAccount'), served('x.io', 'Thing')];
const others = [served('', 'Event'), served('', 'Node', { namespaced: false }), served('', 'Binding', { verbs: [] })];
const catalogWith = (...failed: string[]) =>
  new Catalog({
    types: [configMaps, things, ...others],
    failedGroups: new Map(failed.map((group) => [group, 'down'])),
  });

const namespace = { apiVersion: 'v1', kind: 'Namespace', name: 'shop' };
const crd = (name: string) => ({ apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', name });

test.each([
  ['a Namespace is searched for what can be deleted in it, Events apart', namespace, [], [configMaps, things]],
  ['a metrics API that is down hides nothing in a Namespace', namespace, ['metrics.k8s.io'], [configMaps, things]],
  ['a CRD is searched for its own type, whatever other group is down', crd('things.x.io'), ['y.io'], [things]],
])('%s', (_promise, container, failed, expected) => {
  expect(typesWithin(container, catalogWith(...failed))).toEqual(expected);
});

test.each([
  ['a Namespace while any group is down', namespace, ['y.io']],
  ['a CRD while its own group is down', crd('things.x.io'), ['x.io']],
  ['a CRD whose type is not served', crd('gadgets.x.io'), []],
])('%s is not taken for empty', (_what, container, failed) => {
  expect(() => typesWithin(container, catalogWith(...failed))).toThrow('Cannot tell');
});

const ownedBy = (...kinds: string[]) => ({ ownerReferences: kinds.map((kind) => ({ apiVersion: 'v1', kind })) });

test.each([
  ["a user's ConfigMap keeps its Namespace", configMaps, {}, false],
  ["the cluster's own does not", configMaps, { name: 'kube-root-ca.crt' }, true],
  ['nor does a CA bundle that is published everywhere', configMaps, { name: 'istio-ca-root-cert' }, true],
  ['nor an object whose owner counts in its place', things, ownedBy('ConfigMap'), true],
  ['an owner outside the namespace does not count so', things, ownedBy('ConfigMap', 'Node'), false],
  ['nor does one of an unknown kind', things, ownedBy('Gadget'), false],
  ["an account with the name of one of OpenShift's is a user's elsewhere", accounts, { name: 'builder' }, false],
])('%s', (_promise, type, metadata, expected) => {
  expect(isDerived(type, { metadata: { name: 'a', namespace: 'shop', ...metadata } }, catalogWith())).toBe(expected);
});
