import fc from 'fast-check';
import { expect, test } from 'vitest';
import { refTo } from '../../../src/api/identity.js';
import { parseMemberWork } from '../../../src/controllers/member/member-work.js';
import { matchesDraft, workText } from '../../../src/model/work/draft.js';
import { manifestOf } from '../../../src/model/work/manifest.js';
import { parseWork } from '../../../src/model/work/work.js';
import { parseJson } from '../../../src/util/json.js';
import { catalog, configMap, recordOf, storedWork, withRule, withStrategies } from './stored-work.js';

const FORCED = { type: 'ServerSideApply', serverSideApply: { force: true } };
const policy = (group: string) => ({ ...configMap, apiVersion: `${group}/v1`, kind: 'Policy' });

test.each([
  ['a work with no settings is not edited', {}, { createOnly: false, serverSide: false, orphan: false }, false],
  ['CreateOnly is read', withStrategies({ type: 'CreateOnly' }), { createOnly: true }, false],
  ['a forced apply is read', withStrategies(FORCED), { serverSide: true }, false],
  ['an orphaning rule is read', withRule(), { orphan: true }, false],
  ['an apply without force is an edit', withStrategies({ type: 'ServerSideApply' }), { serverSide: false }, true],
  [
    'an apply that ignores fields is an edit',
    withStrategies({ ...FORCED, serverSideApply: { force: true, ignoreFields: [{}] } }),
    { serverSide: false },
    true,
  ],
  ['ReadOnly is an edit', withStrategies({ type: 'ReadOnly' }), { createOnly: false, orphan: false }, true],
  ['CreateOnly counts behind another config', withStrategies({}, { type: 'CreateOnly' }), { createOnly: true }, true],
  ['a rule with a wildcard is an edit', withRule({ name: 'pri*' }), { orphan: false }, true],
  ['a rule survives an edit of the propagation policy', withRule({}, 'Foreground'), { orphan: true }, true],
  ['an executor is an edit', { executor: {} }, {}, true],
  ['a time to live is an edit', { deleteOption: { ttlSecondsAfterFinished: 0 } }, {}, true],
])('on the hub, %s', (_promise, spec, entry, edited) => {
  expect(parseWork(storedWork(spec), catalog)).toMatchObject({ entries: [entry], edited });
});

test.each([
  ['its record names the resource', policy('down.example'), ['policies', 'u', '7'], 'policies', 'u', false],
  ['discovery names the resource of a manifest with no record', configMap, undefined, 'configmaps', '', false],
  ['a damaged record is skipped', configMap, ['secrets', 7], 'configmaps', '', false],
  ['the resource of a kind that is not served is guessed', policy('gone.example'), undefined, 'policys', '', false],
  ['a manifest whose kind is null is read', { ...configMap, kind: null }, undefined, 's', '', false],
  ['a manifest whose apiVersion is null is read', { ...configMap, apiVersion: null }, ['cms', 'u'], 'cms', 'u', false],
  ['a kind whose discovery failed is opaque', policy('down.example'), undefined, 'policys', '', true],
])('%s', (_promise, manifest, record, resource, uid, opaque) => {
  const { entries } = parseWork(storedWork({}, recordOf(manifest, record), manifest), catalog);
  expect(entries).toMatchObject([{ ref: { resource }, uid, opaque }]);
});

test('a manifest that is edited by hand loses its record', () => {
  const work = storedWork({}, recordOf(configMap, ['configmaps', 'u', '7']), { ...configMap, data: { by: 'hand' } });
  expect(parseWork(work, catalog).entries).toMatchObject([{ uid: '', resourceVersion: '' }]);
});

const word = fc.stringMatching(/^[a-z]{1,6}$/);
const anyEntry = fc
  .record({
    group: fc.constantFrom('', 'apps', 'down.example'),
    resource: word,
    namespace: fc.constantFrom('', 'shop'),
    name: word,
    data: fc.dictionary(word, fc.oneof(fc.string({ unit: 'grapheme' }), fc.bigInt(2n ** 54n, 2n ** 62n))),
    strategy: fc.constantFrom('update', 'createOnly', 'serverSide'),
    uid: word,
    resourceVersion: fc.nat().map(String),
    renderHash: fc.option(fc.record({ hash: word, reads: fc.array(word) }), { nil: undefined }),
    orphan: fc.boolean(),
    reported: fc.boolean(),
  })
  .map(({ group, resource, namespace, name, data, strategy, ...rest }) => ({
    ref: refTo({ group, resource }, namespace, name),
    manifest: manifestOf({ apiVersion: group ? `${group}/v1` : 'v1', kind: 'K', metadata: { namespace, name }, data }),
    createOnly: strategy === 'createOnly',
    serverSide: strategy === 'serverSide',
    ...rest,
  }));
const anyDraft = fc.record({
  entries: fc.uniqueArray(anyEntry, { selector: ({ ref }) => ref.name, maxLength: 6 }),
  removing: fc.array(word),
  orphans: fc.boolean(),
  applyOptions: fc.constantFrom({}, { 'bindery.dev/drift': 'strict' }),
  binding: fc.constantFrom('shop', 'long'.repeat(20)),
});

test('the hub and a member both read a draft back as it was written', () => {
  const roundTrip = fc.property(anyDraft, ({ binding, ...contents }) => {
    const draft = { name: 'w', base: undefined, ...contents };
    const stamp = { uid: 'policy', generation: 3, epoch: 5 };
    const sender = { binding, bindingGeneration: 2, wdsName: 'wds', hub: 'hub', stamp };
    const text = workText('tokyo', draft, sender);

    const work = parseWork(parseJson(text), catalog);
    expect(work).toMatchObject({ entries: draft.entries, binding, stamp, hub: 'hub', edited: false });
    expect(matchesDraft(work, draft)).toBe(true);
    expect(workText('tokyo', { ...draft, entries: [...work.entries] }, sender)).toBe(text);

    const onMember = parseMemberWork(parseJson(text), undefined).requests;
    expect(onMember).toMatchObject(
      draft.entries.map(({ manifest, uid, resourceVersion, createOnly, orphan, reported }) => ({
        orphan,
        reported,
        desired: {
          hash: manifest.hash,
          source: { uid, resourceVersion },
          strategy: createOnly ? 'createOnly' : 'update',
        },
      })),
    );
  });
  fc.assert(roundTrip, { seed: 1, numRuns: 100 });
});
