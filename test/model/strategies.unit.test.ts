import { expect, test } from 'vitest';
import { Catalog } from '../../src/model/catalog.js';
import { compile } from '../../src/model/policy/compile.js';
import { desiredSourceFor } from '../../src/model/policy/desired-source.js';
import { recordChanges } from '../../src/model/policy/strategies.js';
import { bodyOf } from '../../src/tools/backup/rules.js';
import type { Json } from '../support/api.js';

const KEY = 'bindery.dev/overrides';
const catalog = new Catalog({ types: [], failedGroups: new Map() }, undefined);
const RECORDED = { conditions: [{ type: 'OverridesInForce' }] };

const policyWith = (annotations: Json, status?: Json, more: Json = {}): Json => ({
  apiVersion: 'control.kubestellar.io/v1alpha1',
  kind: 'BindingPolicy',
  metadata: { name: 'web', uid: 'u', generation: 1, annotations, ...more },
  status,
});
const desiredOf = (stored: Json, controllers: Json = ['binding', 'transport']) =>
  compile('web', stored, desiredSourceFor({ controllers }), catalog).desired;

test.each<[string, Json, Json, string[] | 'frozen', RegExp?]>([
  ['names keep their order, whatever space is around them', { [KEY]: ' b,\n a, ' }, undefined, ['b', 'a']],
  ['none ends what was in force', { [KEY]: 'none' }, RECORDED, []],
  ['an annotation that was never in force may go', {}, undefined, []],
  ['one that was may not', {}, RECORDED, 'frozen', /was in force and has gone/],
  ['an empty one freezes', { [KEY]: '' }, undefined, 'frozen', /list the Overrides by name/],
  ['so does none among names', { [KEY]: 'a,none' }, undefined, 'frozen', /"none" alone/],
  ['and a list without commas', { [KEY]: 'a b' }, undefined, 'frozen', /commas/],
  ['and a repeated name', { [KEY]: 'a,a' }, undefined, 'frozen', /"a" only once/],
  [
    'a misspelt key freezes, with a hint',
    { 'bindery.dev/override': 'a' },
    undefined,
    'frozen',
    /Did you mean bindery.dev\/overrides/,
  ],
  [
    'two RolloutStrategies freeze',
    { 'bindery.dev/rollout': 'a,b' },
    undefined,
    'frozen',
    /name of one RolloutStrategy/,
  ],
  [
    'a rollout that was in force may not go',
    {},
    { conditions: [{ type: 'RolloutInForce' }] },
    'frozen',
    /rollout was in force/,
  ],
  ['a misspelt priority is named', { 'bindery.dev/priority': 'high' }, undefined, [], /whole number/],
])('%s', (_promise, annotations, status, expected, problem) => {
  const { unfrozen, strategies, problems } = desiredOf({ policy: policyWith(annotations, status) });
  expect(unfrozen ? 'frozen' : strategies.overrides).toEqual(expected);
  expect(problems).toEqual(problem ? [expect.stringMatching(problem)] : []);
});

test('a deleted policy needs no strategy, and a Binding can have none', () => {
  expect(desiredOf({ policy: policyWith({}, RECORDED, { deletionTimestamp: 'now' }) }).source).toBe('none');
  const { unfrozen, problems } = desiredOf({ binding: policyWith({ [KEY]: 'a' }) });
  expect([Boolean(unfrozen), problems]).toEqual([true, [expect.stringContaining('only on a BindingPolicy')]]);
});

test('the record comes with the annotation, and goes only with none', () => {
  expect(recordChanges(policyWith({ [KEY]: 'a' }))).toMatchObject({ add: [{ type: 'OverridesInForce' }], remove: [] });
  expect(recordChanges(policyWith({}, RECORDED))).toEqual({ add: [], remove: [] });
  expect(recordChanges(policyWith({ [KEY]: 'none' }, RECORDED))).toEqual({ add: [], remove: ['OverridesInForce'] });
});

test('a policy that was frozen when it was saved is frozen when it is imported', () => {
  const { metadata }: Json = bodyOf(policyWith({}, RECORDED), []);
  expect(desiredOf({ policy: { metadata } }).unfrozen).toBeDefined();
});
