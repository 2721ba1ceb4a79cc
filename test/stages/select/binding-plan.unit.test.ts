import { expect, test } from 'vitest';
import { refTo } from '../../../src/api/identity.js';
import { allGates } from '../../../src/model/gates.js';
import { contentsOf } from '../../../src/model/policy/binding-spec.js';
import { markOf } from '../../../src/model/work/names.js';
import { allowedRemovals, deferCrossings, planBinding, takeRemovals } from '../../../src/stages/select/binding-plan.js';

const TYPE = { group: '', version: 'v1', resource: 'configmaps' };
const keyOf = (name: string) => refTo(TYPE, 'ns', name).key;
const nameIn = ({ key }) => key.at(-1);
const objectAt = ([name, resourceVersion]: string) => ({ ...TYPE, namespace: 'ns', name, resourceVersion });

/** It lists object `a` at version 1, and cluster `x`. */
const STORED = contentsOf({
  workload: { namespaceScope: [objectAt('a1')] },
  destinations: [{ clusterId: 'x' }],
} as never);

/** `verdict` is what the policy says of whatever is stored and not selected. */
function plan({
  objects = ['a1'],
  clusters = ['x'],
  verdict = 'no',
  fresh = true,
  contentVersion = '',
  stored = STORED,
} = {}) {
  const selected = objects
    .map(objectAt)
    .map((object) => ({ object, modulation: {}, contentVersion: contentVersion || object.resourceVersion }));
  return planBinding({
    stored,
    policy: { matchObject: () => ({ verdict }), matchCluster: () => verdict },
    entries: new Map(selected.map((entry) => [keyOf(entry.object.name), entry])),
    destinations: new Map(clusters.map((cluster) => [cluster, 0])),
    storable: (modulation) => modulation,
    mayWriteEntry: () => fresh,
    mayAddDestination: () => fresh,
  } as never);
}

const summary = ({ entries, destinations, change, leaving, undecided, unconfirmed }) => ({
  lists: [...[...entries.values()].map((entry) => entry.name + entry.resourceVersion), ...destinations].join(' '),
  change,
  leaving: leaving.map(nameIn),
  undecided: undecided.map(nameIn),
  unconfirmed: [...unconfirmed.entries.map(({ object }) => object.name), ...unconfirmed.destinations],
});
const NO_CLUSTER = { ...STORED, destinations: new Set<string>() };
const NOTHING = { objects: [], clusters: [] };

test.each([
  ['nothing is written at rest', {}, { lists: 'a1 x', change: 'none', leaving: [] }],
  ['a new object is added', { objects: ['a1', 'b2'] }, { lists: 'a1 b2 x', change: 'content' }],
  ['a new cluster is added', { clusters: ['x', 'y'] }, { lists: 'a1 x y', change: 'content' }],
  ['an edit is followed', { objects: ['a2'] }, { lists: 'a2 x', change: 'content' }],
  ['a change of status alone can wait', { objects: ['a2'], contentVersion: '1' }, { lists: 'a2 x', change: 'status' }],
  [
    'nothing is gained from caches that may be behind',
    { objects: ['a2', 'b2'], clusters: ['x', 'y'], fresh: false },
    { lists: 'a1 x', change: 'none', unconfirmed: ['a', 'b', 'y'] },
  ],
  ['what has left stays until that is confirmed', NOTHING, { lists: 'a1 x', change: 'none', leaving: ['a', 'x'] }],
  ['not knowing is not absence', { ...NOTHING, verdict: 'unknown' }, { leaving: [], undecided: ['a', 'x'] }],
  ['a broken selector removes nothing', { ...NOTHING, verdict: 'broken' }, { leaving: [], undecided: ['a', 'x'] }],
])('%s', (_promise, given, expected) => {
  expect(summary(plan(given))).toMatchObject(expected);
});

test.each([
  ['with no hold, all that has left may go', NOTHING, undefined, true, ['a', 'x']],
  ['a hold keeps it all', NOTHING, [], true, []],
  ['even an object that has no cluster', { objects: [], stored: NO_CLUSTER, clusters: [] }, [], true, []],
  ['unless something was released', { objects: [], stored: NO_CLUSTER, clusters: [] }, ['y'], true, ['a']],
  ["the policy's own gate keeps it all", NOTHING, undefined, false, []],
  ['a release lets its object go', { objects: [] }, ['x'], true, ['a']],
  ['but not while it is held on another cluster', { objects: [], clusters: ['x', 'y'] }, ['x'], true, []],
  ["nor past the policy's own gate", { objects: [] }, ['x'], false, []],
])('%s', (_promise, given, releasedOn: string[] | undefined, permits, expected) => {
  const hold = { hasExceptions: releasedOn?.length !== 0 };
  const holdDeletion = ({ delivery }) => (!releasedOn || releasedOn.includes(delivery?.cluster) ? undefined : hold);
  const { allowed } = allowedRemovals(plan(given), {
    ...allGates([{ holdDeletion } as never]),
    permits: () => permits,
  } as never);
  expect(allowed.map(nameIn)).toEqual(expected);
});

test.each([
  ['a removal that is not confirmed is only marked', { objects: [] }, 'mark', 'a1 x', 'none', markOf(keyOf('a'))],
  ['one that is refuted loses its mark', { objects: [] }, 'keep', 'a1 x', 'none', undefined],
  ['a confirmed one takes the object out', { objects: [] }, 'remove', 'x', 'content', undefined],
  ['or the cluster', { clusters: [] }, 'remove', 'a1', 'content', undefined],
] as const)('%s', (_promise, given, step, lists, change, mark) => {
  const planned = plan(given as never);
  expect(takeRemovals(planned, new Map(planned.leaving.map(({ key }) => [key, step])))).toBe(mark);
  expect(summary(planned)).toMatchObject({ lists, change });
});

test.each([
  ['a leaving object never reaches a new cluster', { objects: [], clusters: ['x', 'y'] }, 'a1 x'],
  ['a leaving cluster never gets a new object or version', { objects: ['a2', 'b2'], clusters: [] }, 'a1 x'],
  ['one object may replace another at once', { objects: ['b2'] }, 'a1 b2 x'],
])('under another transport, %s', (_promise, given, lists) => {
  const planned = plan(given);
  deferCrossings(planned, STORED);
  expect(summary(planned).lists).toBe(lists);
});
