import { expect, test } from 'vitest';
import { conflictOf } from '../../../src/controllers/member/mailbox-writer.js';
import { parseMemberWork } from '../../../src/controllers/member/member-work.js';
import { WorkIndex } from '../../../src/controllers/member/work-index.js';
import { idOf } from '../../../src/model/object-id.js';
import { manifestOf } from '../../../src/model/work/manifest.js';
import { catalog } from '../../model/work/stored-work.js';
import type { Json } from '../../support/api.js';

const ID = idOf({ apiVersion: 'v1', kind: 'ConfigMap', namespace: 'shop', name: 'a' });

/** Each work wants the one ConfigMap and has recorded it. They are named 0, 1 and so on, the oldest first. */
function indexOf(...works: { hub?: string; had?: string; deleted?: boolean; options?: object }[]) {
  const workIndex = new WorkIndex(false);
  works.forEach(({ hub = 'one', had, deleted, options }, index) => {
    const inventory = JSON.stringify([['v1', 'ConfigMap', 'shop', 'a', 0, had]]);
    const annotations = { 'bindery.dev/hub': hub, 'bindery.dev/inventory': inventory, ...options };
    const creationTimestamp = `2025-01-0${index + 1}T00:00:00Z`;
    const deletionTimestamp = deleted ? creationTimestamp : undefined;
    const metadata = { name: `${index}`, uid: `${index}`, resourceVersion: '1', creationTimestamp, deletionTimestamp };
    const manifests = [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'shop', name: 'a' } }];
    const work = { metadata: { ...metadata, annotations }, spec: { workload: { manifests } } };
    workIndex.put(metadata.name, parseMemberWork(work, catalog));
  });
  return workIndex;
}

test.each([
  ['works of one hub', [{}, {}], true],
  ['works of two hubs', [{}, { hub: 'two' }], false],
  ["one hub, once the other's work is deleted", [{}, { hub: 'two', deleted: true }], true],
  ['works that record a run', [{}, { had: 'uid', deleted: true }], false],
  ['no work', [{ deleted: true }], false],
])('whether an object has one outcome, if it is wanted by %s', (_by, works, expected) => {
  expect(indexOf(...works).hasOneOutcome(ID)).toBe(expected);
});

test('only the works that no longer want a shared object are letting go of it', () => {
  expect(indexOf({}, { deleted: true }, {}).worksDropping(ID)).toEqual(['1']);
});

test('the latest work of the longest-standing hub wins, with the options of all the works of that hub', () => {
  const index = indexOf(
    { options: { 'bindery.dev/drift': 'strict', 'bindery.dev/ignore-fields': 'data.b' } },
    { options: { 'bindery.dev/ignore-fields': 'data.a' } },
    { hub: 'two', options: { 'bindery.dev/recreate': 'true' } },
  );
  const { winner, desired } = index.merge(ID);
  expect(winner.key).toBe('1');
  expect(desired.options).toEqual({ strict: true, recreate: false, kept: false, ignoreFields: ['data.a', 'data.b'] });
});

// Each copy is its content, its version and, if Overrides had a part in it, the time of its rendering.
test.each<[string, [string, string, number?][], (string | undefined)[]]>([
  [
    'a plain copy waits for a patched one',
    [
      ['patched', '5', 1],
      ['plain', '5'],
    ],
    [undefined, 'Waiting'],
  ],
  [
    'the earlier rendering waits for the later',
    [
      ['a', '5', 1],
      ['b', '5', 2],
    ],
    ['Waiting', undefined],
  ],
  [
    'equal content is applied for both',
    [
      ['a', '5', 1],
      ['a', '5', 2],
    ],
    [undefined, undefined],
  ],
  [
    'a newer version counts for an older',
    [
      ['patched', '4', 1],
      ['plain', '5'],
    ],
    [undefined, undefined],
  ],
  [
    'copies that differ without Overrides count for each other',
    [
      ['a', '5'],
      ['b', '5'],
    ],
    [undefined, undefined],
  ],
])('%s', (_promise, copies, expected) => {
  const index = new WorkIndex(false);
  const works = copies.map(([site, version, at], ordinal) => {
    const manifest = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { namespace: 'shop', name: 'a' },
      data: { site },
    };
    const record = ['configmaps', 'uid', version, at ? `~by~rules~${at}` : 'transform'];
    const objects = JSON.stringify({ [manifestOf(manifest).hash]: record });
    const annotations = { 'bindery.dev/hub': 'one', 'bindery.dev/objects': objects };
    const metadata = { name: `${ordinal}`, uid: `${ordinal}`, resourceVersion: '1', annotations };
    const work = parseMemberWork({ metadata, spec: { workload: { manifests: [manifest] } } }, catalog);
    index.put(work.key, work);
    return work;
  });
  expect(works.map((work) => (conflictOf(work, work.requests[0], index) as Json)?.reason)).toEqual(expected);
  expect(index.hasOneOutcome(ID)).toBe(!expected.includes('Waiting'));
});

test('the result for an earlier Job of the same name does not count as a run of the present one', () => {
  const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { namespace: 'shop', name: 'load' } };
  const id = idOf({ ...job, ...job.metadata });
  const annotations = { 'bindery.dev/objects': JSON.stringify({ [manifestOf(job).hash]: ['jobs', 'new', '2'] }) };
  const metadata = { name: 'work', uid: 'work', resourceVersion: '1', annotations };
  const index = new WorkIndex(false);
  index.put('work', parseMemberWork({ metadata, spec: { workload: { manifests: [job] } } }, catalog));
  const { desired } = index.merge(id);
  const applied: Json = { state: 'applied' };

  index.noteResult(id, applied, { ...desired, source: { ...desired.source!, uid: 'old' } });
  expect(index.runOf(id, desired)).toBeUndefined();
  index.noteResult(id, applied, desired);
  expect(index.runOf(id, desired)).toMatchObject({ ranForUid: 'new' });
});

test('a Job that moves into an Envelope and out again before the member applies either move has still run', () => {
  const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { namespace: 'shop', name: 'load' } };
  const id = idOf({ ...job, ...job.metadata });
  const index = new WorkIndex(false);
  const put = (uid: string, ran?: string) => {
    const annotations = {
      'bindery.dev/objects': JSON.stringify({ [manifestOf(job).hash]: ['jobs', uid, '2'] }),
      'bindery.dev/inventory': JSON.stringify([['batch/v1', 'Job', 'shop', 'load', 0, ran]]),
    };
    const metadata = { name: 'work', uid: 'work', resourceVersion: '1', annotations };
    index.put('work', parseMemberWork({ metadata, spec: { workload: { manifests: [job] } } }, catalog));
    return index.merge(id).desired;
  };
  index.noteResult(id, { state: 'applied' }, put('plain'));
  expect(put('envelope.name.1', 'plain').hasRun).toBe(true);
  put('envelope.name.1', 'envelope.name.1');
  expect(put('again', 'envelope.name.1').hasRun).toBe(true);
  expect(put('anew', 'again').hasRun).toBe(false);
});
