import { expect, test } from 'vitest';
import { COLLECTABLE, ORIGIN, PREFIX } from '../../../src/features/resources/api.js';
import {
  decideGarbage,
  decidePrune,
  isGarbageCandidate,
  reasonToLeave,
} from '../../../src/features/resources/decide-deletion.js';

const KEEP = { [`${PREFIX}keep-object`]: 'true' };
const plan = (mentioned, unknown = []) => ({ plan: { mentions: () => mentioned, unknown } });
const misspelt = plan(false, [{ kind: 'ConfigMpa' }]);
const clearing = { role: 'clearing' };

test.each([
  ['that a manifest names is kept', plan(true), {}, 'keep'],
  ['that no manifest names is discarded', plan(false), {}, 'discard'],
  ['is kept while the Secrets cannot be read', {}, {}, 'keep'],
  ['is kept while the ManagedResource is ignored', { role: 'ignoring' }, {}, 'keep'],
  ['is kept while another class has the ManagedResource', { role: 'waiting' }, {}, 'keep'],
  ['is held while a manifest has an unknown kind', misspelt, {}, 'hold'],
  ['is not even orphaned then', misspelt, KEEP, 'hold'],
  ['is held while a gate holds deletions', { ...plan(false), mayRemove: false }, {}, 'hold'],
  ['with keep-object is orphaned, whatever the gates say', { ...plan(false), mayRemove: false }, KEEP, 'orphan'],
  ['is discarded with its ManagedResource', clearing, {}, 'discard'],
  [
    'outlives its ManagedResource under keepObjects',
    { ...clearing, resource: { spec: { keepObjects: true } } },
    {},
    'keep',
  ],
  ['is pruned under keepObjects too', { ...plan(false), resource: { spec: { keepObjects: true } } }, {}, 'discard'],
])('an inventory entry %s', (_promise, given, annotations, expected) => {
  const entry = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'shop', name: 'prices', annotations };
  expect(decidePrune(entry, { resource: { spec: {} }, role: 'serving', mayRemove: true, ...given })).toBe(expected);
});

const OWN = { [ORIGIN]: 'shop/own' };
const labels = Object.fromEntries([COLLECTABLE]);

function configMap(metadata = {}) {
  const defaults = { namespace: 'shop', name: 'prices', creationTimestamp: '2025-01-02T00:00:00Z', annotations: OWN };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { ...defaults, ...metadata } };
}

test.each([
  ['is deleted if it has this origin', {}, {}, undefined],
  ['is left if this ManagedResource never wrote it', { annotations: {} }, {}, 'this ManagedResource never wrote it'],
  ['is left if it has another origin', { annotations: { [ORIGIN]: 'shop/b' } }, {}, 'its origin is now "shop/b"'],
  [
    'is left if the CRD was deleted',
    {},
    { isDeletedWithCrd: true },
    'the ManagedResource was deleted along with its CRD',
  ],
  ['is left if another ManagedResource lists it', {}, { newOwner: 'shop/b' }, 'ManagedResource shop/b lists it'],
  ['is left if it was given keep-object', { annotations: { ...OWN, ...KEEP } }, {}, 'it is to be kept'],
  ['is left to the garbage collector if collectable', { labels }, {}, 'it is for the garbage collector'],
  ['is deleted if collectable while no collector runs', { labels }, { garbageCollector: false }, undefined],
])('a discarded object %s', (_promise, metadata, given, expected) => {
  const facts = { owner: 'own', origin: 'shop/own', isDeletedWithCrd: false, garbageCollector: true, ...given };
  expect(reasonToLeave(configMap(metadata), facts)).toBe(expected);
});

test.each([
  ['an old object', {}, true],
  ['no new object', { creationTimestamp: '2025-01-04T00:00:00Z' }, false],
  ['no object of unknown age', { creationTimestamp: undefined }, false],
  ['no object with keep-object', { annotations: KEEP }, false],
  ['no object that is being deleted', { deletionTimestamp: '2025-01-02T00:00:00Z' }, false],
])('the garbage collector considers %s', (_promise, metadata, expected) => {
  expect(isGarbageCandidate(configMap(metadata), Date.parse('2025-01-03T00:00:00Z'))).toBe(expected);
});

const crd = (uid, day) => ({ crd: { uid, createdAt: `2025-01-0${day}T00:00:00Z` } });

test.each([
  ['deletes what nothing uses', {}, 'delete'],
  ['keeps what a workload refers to', { referenced: new Set(['/ConfigMap/shop/prices']) }, 'referenced'],
  ['is not misled by a Secret of the same name', { referenced: new Set(['/Secret/shop/prices']) }, 'delete'],
  ['keeps what a ManagedResource lists', { listing: () => ['shop/own'] }, 'listed'],
  ['keeps what is older than a CRD that was replaced', crd('second', 3), 'olderThanCrd'],
  ['deletes what is newer than that CRD', crd('second', 1), 'delete'],
])('the garbage collector %s', (_promise, given, expected) => {
  const facts = { referenced: new Set(), listing: () => [], ...crd('first', 3), firstCrdUid: 'first', ...given };
  expect(decideGarbage(configMap(), facts)).toBe(expected);
});
