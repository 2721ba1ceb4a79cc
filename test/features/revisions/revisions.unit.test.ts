import { describe, expect, test } from 'vitest';
import { refTo } from '../../../src/api/identity.js';
import { baselineOf } from '../../../src/features/revisions/baseline.js';
import { findGarbage } from '../../../src/features/revisions/garbage.js';
import { whenToCut } from '../../../src/features/revisions/settling.js';
import { digestOf } from '../../../src/model/revision/content.js';
import { hubMark, hubOf } from '../../../src/model/work/hub-mark.js';
import { decisionText, heldRevision, rolloutMarkOf } from '../../../src/model/work/rollout-mark.js';
import { configMap, content, item } from '../../model/revision/fixtures.js';
import type { Json } from '../../support/api.js';
import { Fleet } from '../fleet.js';

describe('collection', () => {
  const owned = (key: string) => ({ key, uid: key, resourceVersion: '1', policy: 'web', createdAt: 100 });
  const revisions = [1, 2, 3].map((number) => ({
    ...owned(`r${number}`),
    number,
    digest: '',
    chunks: [`a+${number}`],
  }));
  const chunks = ['a', '1', '2', '3', 'f'].map((id) => owned(`web-${id}`));
  const named = (rollout: Json) => ({ state: { rollout } });

  test.each<[string, Json, string[]]>([
    ['all but the newest go, and their chunks only afterwards', {}, ['r1', 'r2', 'web-f']],
    ['the history stays', { history: 2 }, ['r1', 'web-f']],
    ['the stable one stays', named({ stable: 'r1' }), ['r2', 'web-f']],
    ["a cluster's target stays", named({ clusters: { c: { revision: 'r1' } } }), ['r2', 'web-f']],
    [
      'one that an undo may name stays',
      named({ history: [{ revision: 'r1' }], request: { revision: 'r2' } }),
      ['web-f'],
    ],
    [
      'what a work names stays, even without stages',
      { history: 0, marks: [{ revision: 'r2', stable: 'r1' }] },
      ['r3', 'web-f'],
    ],
    [
      'two with the highest number both stay',
      { revisions: [revisions[2], { ...revisions[1], number: 3 }] },
      ['web-1', 'web-f'],
    ],
    ['nothing goes while the rollout is not known', { history: 'all' }, []],
    ['nothing goes that may be ahead of its policy', { history: 0, notSince: 100 }, []],
  ])('%s', (_what, facts, expected) => {
    const found = findGarbage({
      history: 1,
      state: undefined,
      marks: [],
      revisions,
      chunks,
      notSince: Infinity,
      ...facts,
    });
    expect([...found.revisions, ...found.chunks].map(({ key }) => key)).toEqual(expected);
  });
});

describe('the revision that works hold', () => {
  const mark = { decision: 4, revision: 'web-2-ab', objects: 2, highest: 2 };
  const work = (decisions: Record<string, number>, rollout: Json = mark) => ({
    rollout,
    entries: Object.entries(decisions).map(([name, decision]) => ({
      ref: refTo({ group: '', resource: 'configmaps' }, 'ns', name),
      renderHash: { hash: '', reads: [], patch: { by: 'x', hash: decisionText(decision), reads: [], at: 0 } },
    })),
  });

  test.each([
    ['every object, in two works', [work({ a: 4 }), work({ b: 4 })], true],
    ['and one that awaits its removal', [work({ a: 4, b: 4, old: 3 })], true],
    ['one object behind', [work({ a: 4, b: 3 })], false],
    ['one object twice, and the other not at all', [work({ a: 4 }), work({ a: 4 })], false],
    ['one work behind', [work({ a: 4, b: 4 }), work({ old: 3 }, { ...mark, decision: 3 })], false],
    ['no work', [], false],
  ])('%s', (_what, works, isHeld) => expect(heldRevision(works)).toEqual(isHeld ? mark : undefined));

  test.each(['', '[]', '{"decision":"4"}', JSON.stringify({ ...mark, objects: -1 })])(
    'the mark %j is ignored',
    (text) => {
      expect(rolloutMarkOf({ 'bindery.dev/revision': text })).toBeUndefined();
    },
  );

  test('a staged work names a hub that only a version with rollouts takes for its own', () => {
    const marked = hubMark('hub', [{ uid: 'u', followed: true }], true);
    expect([marked, hubOf({ 'bindery.dev/hub': marked })]).toEqual(['hub+dependencies+rollouts', 'hub']);
  });
});

describe('the first stable revision', () => {
  const patched = { hash: '', reads: [], patch: { by: 'x', hash: 'h', reads: [], at: 1 } };
  const copy = ({ object, manifest }: Json, more: Json = {}) => ({
    ref: object,
    uid: object.uid,
    resourceVersion: '1',
    manifest,
    createOnly: false,
    ...more,
  });
  function baseline(onHub: Json[], works: Record<string, Json[]>): Json {
    const fleet = new Fleet();
    fleet.caches.transforms.synced = true;
    const held = Object.entries(works).map(([cluster, entries]) => ({ cluster, entries }));
    return baselineOf(fleet.caches, fleet.policy('web').policy, content(onHub), held);
  }
  const [one, two] = [configMap('a', '1'), configMap('a', '2')];

  test("is the hub's content if the works agree with that", () => {
    expect(digestOf(baseline([one], { c: [copy(one)], d: [copy(one)] }))).toBe(digestOf(content([one])));
  });

  test('is what was delivered if the hub is ahead, and lacks what no cluster has', () => {
    const { objects } = baseline([two, configMap('new', '1')], { c: [copy(one)] });
    expect([...objects.values()]).toMatchObject([
      { manifest: one.manifest, delivered: [{ clusters: ['c'], manifest: one.manifest }] },
    ]);
  });

  test.each([
    ['was made for one cluster', [two], { renderHash: patched }],
    ['the hub has let go of', [], {}],
  ])('keeps from other clusters what %s', (_what, onHub, more) => {
    const stored = baseline(onHub, { c: [copy(one, more)] }).objects.get(one.object.key);
    expect(stored).toMatchObject({ manifest: undefined, delivered: [{ clusters: ['c'], manifest: one.manifest }] });
  });

  test('takes no values from a Secret that only the works still hold', () => {
    const { manifest } = configMap('login', 'hunter2');
    const stored = baseline([], { c: [copy(item('secrets', 'login', {}), { manifest })] });
    expect(stored.objects.size).toBe(1);
    expect(JSON.stringify([...stored.objects.values()])).not.toContain('hunter2');
  });
});

test.each<[string, Json, boolean, number, boolean]>([
  ['an edit settles', { lastAt: 59_000 }, false, 61_000, false],
  ['edits that go on are not waited for', { lastAt: 60_000 }, false, 60_000, true],
  ['but a new Override has its second', { lastAt: 60_000, renderedAnewAt: 59_800 }, false, 60_800, true],
  ['and only one', { lastAt: 60_000, renderedAnewAt: 10 }, false, 60_000, true],
  ['a rollout is not started again before it could end', { lastAt: 959_000 }, true, 961_000, false],
  ['nor does it hold the edits for ever', { lastAt: 960_000 }, true, 960_000, true],
])('when to cut: %s', (_what, edits, isRollingOut, at, isOverdue) => {
  const strategy: Json = { settleMs: 2_000, progressDeadlineMs: 600_000, stages: [{ soakMs: 300_000 }] };
  expect(whenToCut({ firstAt: 0, ...edits }, strategy, isRollingOut)).toEqual({ at, isOverdue });
});
