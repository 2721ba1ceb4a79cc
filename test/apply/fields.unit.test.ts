import { describe, expect, test } from 'vitest';
import { cede } from '../../src/apply/cede.js';
import { ownsAll } from '../../src/apply/ownership.js';
import { addedByHand, foundFields } from '../../src/apply/strict-drift.js';
import { takeOver } from '../../src/apply/takeover.js';
import { mergeForUpdate, nearestTo } from '../../src/apply/update.js';
import { withSurvivors } from '../../src/features/resources/shaping.js';
import { EVERY, parseFieldPaths } from '../../src/model/ignore-fields.js';
import { applied, items, liveWith, named, updated } from './objects.js';

const list = (names: string, ...fields: string[]) => ({ 'f:list': items(names, ...fields) });

describe('drift in a keyed list', () => {
  test.each([
    ['the same order is no drift', 'ab', true],
    ["nor is another's item in between", 'axb', true],
    ['a swap is', 'ba', false],
    ['so is a repeat', 'aba', false],
  ])('%s', (_promise, order, isRight) => {
    expect(
      ownsAll({ list: named('ab') }, liveWith({ list: named(order) }, applied({ ...list('ab'), 'f:metadata': {} }))),
    ).toBe(isRight);
  });

  test('items that repeat a key are compared by value', () => {
    const list = (...values: number[]) => values.map((value) => ({ name: 'a', value }));
    const fields = applied({ 'f:list': items('a', 'value'), 'f:metadata': {} });
    expect(
      [list(1, 2), list(3, 2)].map((live) => ownsAll({ list: list(1, 2) }, liveWith({ list: live }, fields))),
    ).toEqual([true, false]);
  });

  test('a key is matched however the server spells it, and with its defaults', () => {
    const fields = {
      'f:list': { 'k:{"name":"\\u003c","protocol":"TCP"}': { '.': {}, 'f:name': {}, 'f:protocol': {} } },
      'f:metadata': {},
    };
    const live = liveWith({ list: [{ name: '<', protocol: 'TCP' }] }, applied(fields));
    expect(
      [{ protocol: 'TCP' }, {}, { protocol: 'UDP' }].map((more) => ownsAll({ list: named('<', more) }, live)),
    ).toEqual([true, true, false]);
  });
});

describe('taking over', () => {
  const map = (...keys: string[]) => ({
    'f:map': { '.': {}, ...Object.fromEntries(keys.map((key) => [`f:${key}`, {}])) },
  });
  const replicas = { 'f:spec': { 'f:replicas': {} }, ...map('a') };
  test.each([
    ['a dropped item goes whole', list('ab'), list('ab', 'theirs'), { list: named('a') }, list('a', 'theirs')],
    ['a dropped map keeps what is only theirs', map('a'), map('a', 'b'), {}, map('b')],
    ['and goes if there is no such thing', map('a'), { ...map('a'), 'f:other': {} }, {}, { 'f:other': {} }],
    ['a count is never taken', replicas, replicas, {}, { 'f:spec': { 'f:replicas': {} } }],
  ])('%s', (_promise, ours, theirs, manifest, left) => {
    const [own, other] = takeOver(liveWith({}, applied(ours), updated('helm', theirs)), manifest)!;
    expect([own.fieldsV1, other.fieldsV1]).toEqual([ours, left]);
  });

  test('what a ManagedResource preserves does not count as dropped', () => {
    const pod = (fields) => ({ spec: { template: { spec: fields } } });
    const content = {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      ...pod({ containers: named('a', { resources: { requests: { cpu: '1' } } }) }),
    };
    const container = { '.': {}, 'f:name': {}, 'f:resources': { 'f:requests': { 'f:cpu': {} } } };
    const fields = { 'f:spec': { 'f:template': { 'f:spec': { 'f:containers': { 'k:{"name":"a"}': container } } } } };
    const live = liveWith(content, applied(fields), updated('kubectl', fields));
    const manifest = {
      ...content,
      metadata: { annotations: { 'resources.gardener.cloud/preserve-resources': 'true' } },
    };
    expect(takeOver(live, withSurvivors(manifest, manifest, live, false))).toBeUndefined();
  });
});

describe('merging for an update', () => {
  const live = liveWith({ list: named('xaby'), map: { theirs: 1 } }, applied(list('ab')), updated('other', list('xy')));

  test.each([
    ["others' items keep their places", 'ab', 'xaby'],
    ['what Bindery had and dropped goes', 'a', 'xay'],
    ['repeats arrive as written', 'aab', 'xaaby'],
    ["the manifest's order wins", 'ba', 'bxay'],
  ])('%s', (_promise, wanted, merged) => {
    expect(mergeForUpdate({ list: named(wanted) }, live).object).toMatchObject({
      list: named(merged),
      map: { theirs: 1 },
    });
  });

  test.each([
    ['list[3].name', 'xab'],
    ['list[1].name', 'ab'],
    ['list[3].args[0]', 'xab'],
    ['list[3].mounts[0].name', 'xaby'],
  ])('a refusal of %s leaves %s', (field, merged) => {
    const manifest = { list: named('ab') };
    const suspects = nearestTo(field, mergeForUpdate(manifest, live).additions);
    expect(mergeForUpdate(manifest, live, new Set(suspects)).object).toMatchObject({
      list: named(merged),
      map: { theirs: 1 },
    });
  });
});

describe('ignore-fields', () => {
  test.each([
    ['spec.replicas', [['spec', 'replicas']]],
    [
      '$.spec.a, .spec.b\r\n/spec/c~1d/0',
      [
        ['spec', 'a'],
        ['spec', 'b'],
        ['spec', 'c/d', '0'],
      ],
    ],
    [
      '["spec.a", "/spec/*"]',
      [
        ['spec', 'a'],
        ['spec', EVERY],
      ],
    ],
    [
      String.raw`data["a, b.c"] data['d'] data.e\.f`,
      [
        ['data', 'a, b.c'],
        ['data', 'd'],
        ['data', 'e.f'],
      ],
    ],
    ['a[*].b[2]', [['a', EVERY, 'b', '2']]],
    [
      'a[name=x].b, a[?(@.name == "y")]',
      [
        ['a', { field: 'name', value: 'x' }, 'b'],
        ['a', { field: 'name', value: 'y' }],
      ],
    ],
    ['', []],
  ])('%j is read', (text, paths) => {
    expect(parseFieldPaths(text)).toEqual({ paths, problems: [] });
  });

  test.each(['a..b', 'a[', 'a[x y]', 'metadata.name', '/metadata', '$', '*'])(
    '%j is named, and spoils no other',
    (text) => {
      const problems = [expect.stringContaining(JSON.stringify(text))];
      expect(parseFieldPaths(JSON.stringify(['spec.a', text]))).toEqual({ paths: [['spec', 'a']], problems });
    },
  );

  const live = liveWith(
    {
      map: { ours: 'live', theirs: 'live' },
      whole: [{ name: 'a', value: 'live' }],
      list: named('a', { value: 'live' }),
    },
    applied({ 'f:map': { 'f:ours': {} }, 'f:whole': {}, ...list('a') }),
    updated('other', { 'f:map': { 'f:theirs': {} }, ...list('a', 'value') }),
  );
  test.each([
    ["a field of Bindery's is sent as it is", 'map.ours', { map: { ours: 'hub' } }, { map: { ours: 'live' } }],
    ['also when the hub has dropped it', 'map.ours', {}, { map: { ours: 'live' } }],
    ["another's is left out", 'map.*', { map: { ours: 'hub', theirs: 'hub' } }, { map: { ours: 'live' } }],
    [
      'one inside an atomic list is copied',
      'whole[*].value',
      { whole: named('a', { value: 'hub' }) },
      { whole: named('a', { value: 'live' }) },
    ],
    [
      'a new item arrives as written',
      'list[*].value',
      { list: named('ab', { value: 'hub' }) },
      { list: [{ name: 'a' }, { name: 'b', value: 'hub' }] },
    ],
    ['a list needs no [*]', 'list.value', { list: named('a', { value: 'hub' }) }, { list: named('a') }],
    [
      'a path that leads nowhere changes nothing',
      'map.ours.__proto__.x',
      { map: { ours: 'hub' } },
      { map: { ours: 'hub' } },
    ],
  ])('%s', (_promise, text, manifest, sent) => {
    expect(cede(manifest, live, parseFieldPaths(text).paths)).toEqual(sent);
  });

  const [gpu, spot, own] = ['gpu', 'spot', 'own'].map((key) => ({ key }));
  const theirs = liveWith({ map: { a: 1, b: 2 }, list: [gpu, spot] }, updated('other', { 'f:map': {}, 'f:list': {} }));
  test.each([
    ["no part of another's atomic value is sent alone", { other: 1 }, { other: 1 }],
    ['items with no name are paired by the field that the path names', { list: [own] }, { list: [own, gpu] }],
  ])('%s', (_promise, manifest, sent) => {
    expect(cede(manifest, theirs, parseFieldPaths('map.a, list[key=gpu]').paths)).toEqual(sent);
  });
});

test('strict drift spares a found key when the hub drops the map around it', () => {
  const data = (...keys: string[]) => ({
    'f:data': { '.': {}, ...Object.fromEntries(keys.map((key) => [`f:${key}`, {}])) },
  });
  const record = foundFields({ data: { hub: '' } }, liveWith({}, updated('kubectl', data('hub', 'found'))));
  const live = liveWith({ data: { found: '', added: '' } }, updated('kubectl', data('found', 'added')));
  expect(addedByHand({}, live, record, [])).toEqual({ 'f:data': { 'f:added': {} } });
});
