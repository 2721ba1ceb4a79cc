import { describe, expect, test } from 'vitest';
import { applyRules } from '../../../src/model/override/apply.js';
import type { Json } from '../../support/api.js';
import { compile, patched, widget } from './setting.js';

const DIGEST = `sha256:${'a'.repeat(64)}`;
const BIG = 2n ** 63n - 1n;
const patch = (...jsonPatch: Json[]) => [{ jsonPatch }];

describe('images', () => {
  const mirror = { from: 'docker.io', to: 'mirror.example.cn' };
  test.each<[Json, string, string]>([
    [mirror, 'nginx', 'mirror.example.cn/library/nginx'],
    [mirror, 'docker.io/nginx:1', 'mirror.example.cn/library/nginx:1'],
    [mirror, `index.docker.io/shop/web:1@${DIGEST}`, `mirror.example.cn/shop/web:1@${DIGEST}`],
    [mirror, 'localhost:5000/web', 'localhost:5000/web'],
    [mirror, 'docker.io.example.com/web', 'docker.io.example.com/web'],
    [{ from: 'ghcr.io/shop', to: 'r.local:5000/apps' }, 'ghcr.io/shop/web:1', 'r.local:5000/apps/web:1'],
    [{ from: 'ghcr.io/shop', to: 'r.local' }, 'ghcr.io/shopping/web', 'ghcr.io/shopping/web'],
    [{ to: 'r.local' }, 'quay.io/a/b:1', 'r.local/a/b:1'],
    [{ name: 'shop/web', tag: 'v2' }, `ghcr.io/shop/web:v1@${DIGEST}`, 'ghcr.io/shop/web:v2'],
    [{ name: 'web', tag: 'v2' }, 'localhost:5000/web', 'localhost:5000/web:v2'],
    [{ name: 'redis', tag: '8' }, 'redis:7', 'redis:8'],
    [{ name: 'redis', tag: '8' }, 'bitnami/redis:7', 'bitnami/redis:7'],
    [{ name: 'docker.io/redis', digest: DIGEST }, 'redis:7', `redis:7@${DIGEST}`],
    [{ name: 'quay.io/redis', tag: '8' }, 'redis:7', 'redis:7'],
    [{ name: 'redis', newName: 'valkey/valkey' }, 'redis:7', 'valkey/valkey:7'],
  ])('%j turns %s into %s', (change, image, expected) => {
    const result = patched(widget({ containers: [{ image }] }), [{ images: [change] }]);
    expect(result.spec.containers).toEqual([{ image: expected }]);
  });

  test('every list of containers is found at any depth, and nothing else that is called image', () => {
    const pod = (image: string) => ({
      containers: [{ image }, { name: 'no-image' }],
      initContainers: [{ image }],
      ephemeralContainers: [{ image }],
      volumes: [{ image: { reference: image } }, { rbd: { image: 'a' } }],
    });
    const spec = (image: string) => ({
      image: 'a',
      jobTemplate: { spec: { template: { spec: pod(image) } } },
      sets: [pod(image)],
    });
    expect(patched(widget(spec('a')), [{ images: [{ name: 'a', tag: '2' }] }]).spec).toEqual(spec('a:2'));
  });

  test('what a template gives is checked', () => {
    const rules = [{ expandTemplates: true, images: [{ name: 'a', tag: '{{ .tag }}' }] }];
    const object = widget({ containers: [{ image: 'a' }] });
    expect(patched(object, rules, { tag: 'v2' }).spec.containers).toEqual([{ image: 'a:v2' }]);
    expect(patched(object, rules, { tag: '' })).toContain('spec.rules[0].images[0].tag: "" is not valid');
  });
});

test.each<[string, Json, Json, Json]>([
  [
    'maps are merged and lists replaced',
    { a: { b: 1, c: [1, 2] } },
    { a: { c: [3], d: 4 } },
    { a: { b: 1, c: [3], d: 4 } },
  ],
  ['null and $patch delete', { a: 1, b: [1], c: 1 }, { a: null, b: { $patch: 'delete' } }, { c: 1 }],
  ['$patch replaces', { a: { b: 1 } }, { a: { $patch: 'replace', c: 1 } }, { a: { c: 1 } }],
  ['a deletion leaves no empty map', {}, { a: { b: { $patch: 'delete' } }, c: {} }, { c: {} }],
  [
    'inherited names are ordinary keys',
    {},
    { constructor: { prototype: { a: 1 } } },
    { constructor: { prototype: { a: 1 } } },
  ],
  ['64-bit integers survive', { a: BIG }, { b: -BIG }, { a: BIG, b: -BIG }],
])('merging into a custom resource: %s', (_promise, spec, merge, expected) => {
  expect(patched(widget(spec), [{ merge: { spec: merge } }]).spec).toEqual(expected);
  expect(({} as Json).a).toBeUndefined();
});

test('a built-in type is never merged without its schema', () => {
  const object = { ...widget({}), apiVersion: 'apps/v1', kind: 'Deployment' };
  expect(patched(object, [{ merge: { spec: { a: [] } } }])).toContain("the hub's schema for this type is not known");
});

describe('jsonPatch', () => {
  const spec = { list: ['a', 'b'], map: { 'a/b~': 1 }, big: [BIG], text: 'private' };
  test.each<[Json[], Json]>([
    [[{ op: 'add', path: '/spec/list/-', value: 'c' }], { list: ['a', 'b', 'c'] }],
    [[{ op: 'add', path: '/spec/list/0', value: null }], { list: [null, 'a', 'b'] }],
    [[{ op: 'remove', path: '/spec/map/a~1b~0' }], { map: {} }],
    [[{ op: 'replace', path: '/spec/list/1', value: BIG }], { list: ['a', BIG] }],
    [[{ op: 'move', from: '/spec/list/0', path: '/spec/list/1' }], { list: ['b', 'a'] }],
    [[{ op: 'move', from: '/spec/list/0', path: '/spec/list/2', optional: true }], {}],
    [
      [
        { op: 'copy', from: '/spec/big', path: '/spec/copy' },
        { op: 'add', path: '/spec/copy/0', value: 1 },
      ],
      { copy: [1, BIG] },
    ],
    [
      [
        { op: 'test', path: '/spec/big', value: [BIG] },
        { op: 'add', path: '/spec/x', value: 1 },
      ],
      { x: 1 },
    ],
    [
      [
        { op: 'test', path: '/spec/big', value: [BIG - 1n], optional: true },
        { op: 'add', path: '/spec/x', value: 1 },
      ],
      {},
    ],
    [
      [
        { op: 'remove', path: '/spec/no/such', optional: true },
        { op: 'add', path: '/spec/x', value: 1 },
      ],
      { x: 1 },
    ],
  ])('operations %# change only what they name', (operations, changed) => {
    expect(patched(widget(spec), patch(...operations)).spec).toEqual({ ...spec, ...changed });
  });

  test.each<[Json, string]>([
    [{ op: 'remove', path: '/spec/no/such' }, 'the object has no /spec/no;'],
    [{ op: 'replace', path: '/spec/list/length', value: 0 }, 'the object has no /spec/list/length;'],
    [{ op: 'replace', path: '/spec/list/01', value: 0 }, 'the object has no /spec/list/01;'],
    [{ op: 'add', path: '/spec/toString/a', value: 1 }, 'the object has no /spec/toString;'],
    [{ op: 'copy', from: '/spec/valueOf', path: '/spec/a' }, 'the object has no /spec/valueOf;'],
    [{ op: 'add', path: '/spec/list/3', value: 1 }, '/spec/list is a list that takes an index up to 2'],
    [{ op: 'add', path: '/spec/text/a', value: 1 }, '/spec/text is neither a map nor a list'],
    [{ op: 'test', path: '/spec/text', value: 'other' }, '/spec/text has another value;'],
  ])('%j fails: %s', (operation, message) => {
    const failure = patched(widget(spec), patch(operation));
    expect(failure).toContain(`spec.rules[0].jsonPatch[0]: ${message}`);
    expect(failure).not.toContain('private');
  });

  test('a key __proto__ of the object is kept, and never becomes a prototype', () => {
    const object = widget(JSON.parse('{"a":{"__proto__":{"b":1}}}'));
    const result = patched(object, patch({ op: 'add', path: '/spec/a/c', value: 1 }));
    expect(JSON.stringify(result.spec)).toBe('{"a":{"__proto__":{"b":1},"c":1}}');
    expect(patched(object, patch({ op: 'copy', from: '/spec/a', path: '/spec/b' }))).toContain('__proto__');
  });

  test.each(['copy', 'move'])('%s does not take a map of the object for a list', (op) => {
    const object = widget({ a: [{ constructor: String(Array), length: -1 }] });
    expect(patched(object, patch({ op, from: '/spec/a', path: '/spec/b' }))).toContain('the key constructor');
  });

  test('copies cannot double an object without end, nor moves deepen it', () => {
    const doubling = Array.from({ length: 100 }, (_, index) => ({ op: 'copy', from: '/spec', path: `/spec/${index}` }));
    expect(patched(widget({}), patch(...doubling))).toContain('add, copy or move more than 1048576 bytes');
    const deepen = [
      { op: 'add', path: '/spec/b', value: {} },
      { op: 'move', from: '/spec/a', path: '/spec/b/a' },
      { op: 'move', from: '/spec/b', path: '/spec/a' },
    ];
    expect(patched(widget({ a: 1 }), patch(...Array(200).fill(deepen).flat()))).toContain('nest more than 100 deep');
  });
});

test('many rules on a large object run out of steps', () => {
  const rules = Array(200).fill({ images: [{ to: 'a.io' }] });
  expect(patched(widget({ list: Array(10_000).fill(0) }), rules)).toContain('take more than 1000000 steps');
});

test("images, merge and jsonPatch run in that order, and leave the rule's own values alone", () => {
  const { rules } = compile({
    jsonPatch: [
      { op: 'add', path: '/spec/x', value: [] },
      { op: 'add', path: '/spec/x/-', value: 1 },
      { op: 'add', path: '/spec/containers/-', value: {} },
    ],
    merge: { spec: { containers: [{ image: 'a' }] } },
    images: [{ name: 'a', tag: '2' }],
  });
  for (const object of [widget({}), widget({})]) {
    applyRules(object, rules, {});
    expect(object.spec).toEqual({ containers: [{ image: 'a' }, {}], x: [1] });
  }
});

describe('templates', () => {
  const merging = (value: Json) => [{ expandTemplates: true, merge: { spec: { value } } }];
  test.each<[Json, string, Json]>([
    ['{{ .a }}', '3', '3'],
    [{ $number: '{{ .a }}' }, '3\n', 3],
    [{ $number: '{{ .a }}' }, '-0.5', -0.5],
    [{ $number: '{{ .a }}' }, String(BIG), BIG],
    [[{ $boolean: '{{ eq .a "x" }}' }], 'y', [false]],
    ['{{ .a }}', '{{ .b }}', '{{ .b }}'],
  ])('%j with a=%j', (value, a, expected) => {
    expect(patched(widget({ own: '{{ .a }}' }), merging(value), { a }).spec).toEqual({
      own: '{{ .a }}',
      value: expected,
    });
  });

  test.each<[Json, string]>([
    ['{{ .b }}', 'the cluster has no such property: "b"'],
    [{ $number: '{{ .a }}' }, 'the template gives "0x10", which is not a number'],
    [{ $boolean: '{{ .a }}' }, 'the template gives "0x10", which is not true or false'],
    ['{{ range 1000000 }}{{ end }}', "the object's templates take more than 100000 steps"],
  ])('%j fails: %s', (value, message) => {
    expect(patched(widget({}), merging(value), { a: '0x10' })).toBe(`spec.rules[0].merge.spec.value: ${message}`);
  });

  test('the properties that were read are named, also the one that was missing', () => {
    const { rules } = compile(...merging('{{ .b }}'), { merge: { c: '{{ .c }}' } }, ...merging('{{ .a }}'));
    expect(applyRules(widget({}), rules, { properties: new Map([['b', '1']]) }).reads).toEqual(['a', 'b']);
  });
});

test.each<[Json, string]>([
  [{ merge: { data: { a: 'Yg==' } } }, 'merge'],
  [{ merge: { stringData: { $patch: 'delete' } } }, 'merge'],
  [{ jsonPatch: [{ op: 'copy', from: '/data/a', path: '/metadata/labels/a' }] }, 'jsonPatch[0]'],
  [{ jsonPatch: [{ op: 'move', from: '/data', path: '/other', optional: true }] }, 'jsonPatch[0]'],
  [{ jsonPatch: [{ op: 'test', path: '/data/a', value: 'YQ==', optional: true }] }, 'jsonPatch[0]'],
])("%j cannot reach a Secret's data", (rule, field) => {
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'a', labels: {} }, data: { a: 'YQ==' } };
  expect(patched(secret, [rule])).toContain(
    `spec.rules[0].${field}: an Override cannot read or change a Secret's data`,
  );
});

test.each<[Json, string]>([
  [{ op: 'remove', path: '/metadata/annotations' }, "Bindery's own"],
  [{ op: 'add', path: '/metadata/labels', value: { 'bindery.dev/managed': 'true' } }, "Bindery's own"],
  [{ op: 'add', path: '/metadata/labels', value: [] }, 'metadata.labels must be a map'],
  [{ op: 'add', path: '/metadata/labels', value: { a: 1 } }, 'holds only strings'],
  [{ op: 'add', path: '/metadata/labels', value: { a: 'b c' } }, 'the label "a" gets an invalid value'],
  [{ op: 'add', path: '/metadata/annotations/a b', value: '' }, '"a b" cannot be a key'],
])('%j fails on the metadata: %s', (operation, message) => {
  expect(patched(widget({}, { annotations: { 'bindery.dev/recreate': 'true' } }), patch(operation))).toContain(message);
});
