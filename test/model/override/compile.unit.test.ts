import { expect, test } from 'vitest';
import { CLUSTERS, CONFIG_MAPS } from '../../../src/api/well-known.js';
import { infoOf } from '../../../src/model/object-info.js';
import { matchRules } from '../../../src/model/override/rule.js';
import { validateOverride } from '../../../src/model/override/validate.js';
import type { Json } from '../../support/api.js';
import { catalog, compile, DEPLOYMENTS, overrideOf } from './setting.js';

const op = (operation: Json) => ({ jsonPatch: [operation] });
const image = (change: Json) => ({ images: [change] });
const templated = (merge: Json) => ({ merge, expandTemplates: true });
const ofSecrets = (rule: Json) => ({ objects: [{ resources: ['secrets'] }], ...rule });
const nested = (depth: number): Json => Array.from({ length: depth }).reduce((inner) => ({ a: inner }), 1);
const SOUND = { merge: { spec: { a: 1 } } };

test.each<[Json, string]>([
  [{}, ': the rule changes nothing'],
  [op({ op: 'delete', path: '/a' }), '.jsonPatch[0].op: "delete" is not an operation'],
  [op({ op: 'remove' }), '.jsonPatch[0].path: remove needs it'],
  [op({ op: 'remove', path: 'spec.replicas' }), '.jsonPatch[0].path: it must start with /'],
  [op({ op: 'remove', path: '/a~2' }), '.jsonPatch[0].path: it cannot be read at character 3'],
  [op({ op: 'add', path: '/a' }), '.jsonPatch[0].value: add needs one'],
  [op({ op: 'remove', path: '/a', value: 1 }), '.jsonPatch[0].value: remove takes none'],
  [op({ op: 'copy', path: '/a' }), '.jsonPatch[0].from: copy needs it'],
  [op({ op: 'copy', from: '', path: '/a' }), '.jsonPatch[0].from: it must start with /'],
  [op({ op: 'move', from: '/a', path: '/a/b' }), '.jsonPatch[0]: a field cannot be moved into itself'],
  [op({ op: 'remove', path: '/metadata/labels/example.com/a' }), '.jsonPatch[0].path: a label or annotation has no'],
  [{ ...op({ op: 'remove', path: '/{{ .a }}' }), expandTemplates: true }, '.jsonPatch[0]: a path cannot be a template'],
  [op({ op: 'add', path: '/__proto__/a', value: 1 }), '.jsonPatch[0].path: the key __proto__'],
  [op({ op: 'copy', from: '/a/constructor/prototype', path: '/b' }), '.jsonPatch[0].from: the key constructor'],
  [op({ op: 'add', path: '/a', value: JSON.parse('{"__proto__":{}}') }), '.jsonPatch[0].value: the key __proto__'],
  [
    op({ op: 'add', path: '/a', value: [{ constructor: 'a' }] }),
    '.jsonPatch[0].value: a JSON patch cannot write a map',
  ],
  [{ merge: JSON.parse('{"spec":{"__proto__":{"a":1}}}') }, '.merge.spec.__proto__: the key __proto__'],
  [op({ op: 'replace', path: '/kind', value: 'A' }), ".jsonPatch[0].path: an Override cannot change an object's"],
  [op({ op: 'replace', path: '/metadata', value: {} }), ".jsonPatch[0].path: an Override cannot change an object's"],
  [op({ op: 'move', from: '/metadata/name', path: '/a' }), ".jsonPatch[0].from: an Override cannot change an object's"],
  [{ merge: { metadata: { namespace: 'b' } } }, ".merge.metadata.namespace: an Override cannot change an object's"],
  [{ merge: { metadata: { $patch: 'replace' } } }, ".merge.metadata: an Override cannot change an object's"],
  [{ merge: { $patch: 'replace' } }, ".merge: an Override cannot change an object's"],
  [{ merge: { metadata: { ownerReferences: [] } } }, '.merge.metadata.ownerReferences: of metadata, only labels'],
  [{ merge: { status: { a: 1 } } }, '.merge.status: a status is never delivered'],
  [
    { merge: { metadata: { labels: { 'bindery.dev/managed': 'no' } } } },
    '.merge.metadata.labels["bindery.dev/managed"]: an',
  ],
  [
    op({ op: 'remove', path: '/metadata/annotations/bindery.dev~1drift' }),
    '.jsonPatch[0].path: an Override cannot change B',
  ],
  [ofSecrets({ merge: { stringData: { a: 'b' } } }), ".merge: an Override cannot read or change a Secret's data"],
  [
    ofSecrets(op({ op: 'test', path: '/data/a', value: '' })),
    '.jsonPatch[0]: an Override cannot read or change a Secret',
  ],
  [{ merge: { spec: { $patch: 'remove' } } }, '.merge.spec["$patch"]: write delete or replace'],
  [{ merge: { spec: { $retainKeys: [] } } }, '.merge.spec["$retainKeys"]: this directive is not supported'],
  [templated({ spec: { a: ['{{ if .a }}'] } }), '.merge.spec.a[0]: the template is invalid: an {{end}} is missing'],
  [
    templated({ a: '{{ .a | int }}' }),
    '.merge.a: the template is invalid: there is no such function: "int"; write {$number',
  ],
  [templated({ a: { $number: '1', b: 1 } }), '.merge.a: $number and $boolean stand alone'],
  [{ merge: { a: { $number: '{{ .a }}' } } }, '.merge.a: $number and $boolean need expandTemplates'],
  [image({ from: 'docker.io' }), '.images[0]: it changes nothing'],
  [image({ tag: 'v2' }), '.images[0]: it would change the images of sidecars too'],
  [image({ name: 'a', to: 'b.io', newName: 'c' }), '.images[0]: to and newName both set the registry'],
  [image({ from: 'shop', to: 'b.io' }), '.images[0].from: "shop" is not valid'],
  [image({ to: 'https://b.io' }), '.images[0].to: "https://b.io" is not valid'],
  [image({ name: 'web:v1', tag: 'v2' }), '.images[0].name: "web:v1" is not valid'],
  [image({ name: 'web', digest: 'abc' }), '.images[0].digest: "abc" is not valid'],
  [image({ name: 'web', tag: '{{ .tag }}' }), '.images[0].tag: a template needs expandTemplates'],
  [{ ...SOUND, clusterSelectors: [{ matchLabels: { a: '-' } }] }, '.clusterSelectors[0] is invalid'],
  [{ ...SOUND, objects: [{ resources: ['Deployment'] }] }, '.objects[0]: no API serves resource "Deployment"'],
])('%j is refused at spec.rules[1]%s', (rule, problem) => {
  const { errors } = validateOverride(overrideOf(SOUND, rule), { catalog, apiGroups: undefined });
  expect(errors).toEqual([expect.stringContaining(`spec.rules[1]${problem}`)]);
});

test.each<[Json, string]>([
  [{ merge: { spec: { a: null } } }, '.merge.spec.a: kubectl'],
  [{ merge: { a: '{{ .region }}' } }, '.merge.a: this is delivered as it is written'],
  [{ ...SOUND, clusterSelectors: [] }, '.clusterSelectors: an empty list matches nothing'],
  [{ ...SOUND, objects: [{ apiGroup: 'example.com', resources: ['widgets'] }] }, '.objects[0]: no API serves'],
])('%j is admitted with a warning at spec.rules[0]%s', (rule, warning) => {
  expect(validateOverride(overrideOf(rule), { catalog, apiGroups: undefined })).toEqual({
    errors: [],
    warnings: [expect.stringContaining(`spec.rules[0]${warning}`)],
  });
});

const metadata = (name: string, labels: Json) => ({ name, labels, uid: name, resourceVersion: '1' });
const facts = {
  catalog,
  object: () => 'unknown' as const,
  cluster: (name: string) => (name === 'new' ? ('unknown' as const) : infoOf(CLUSTERS, metadata(name, { site: name }))),
};
const match = (rules: Json[], type = DEPLOYMENTS, cluster = 'east') => {
  const object = infoOf(type, { ...metadata('web', { app: 'web' }), namespace: 'shop' });
  const found = matchRules(compile(...rules).rules, object, cluster, facts);
  return found.verdict === 'yes' ? found.rules.map(({ index }) => index) : found.verdict;
};
const onEast = { clusterSelectors: [{ matchLabels: { site: 'east' } }] };
const deployments = { objects: [{ apiGroup: 'apps', resources: ['deployments'] }] };

test('each rule selects its own objects and clusters, in any version of the API', () => {
  const rules = [SOUND, { ...SOUND, ...onEast }, { ...SOUND, ...deployments }, { ...SOUND, objects: [] }];
  expect(match(rules)).toEqual([0, 1, 2]);
  expect(match(rules, { ...DEPLOYMENTS, version: 'v1beta2' }, 'west')).toEqual([0, 2]);
  expect(match(rules, CONFIG_MAPS)).toEqual([0, 1]);
});

test('what is not known holds an object back, and so does a fault in a rule that may be meant for it', () => {
  expect(match([{ ...SOUND, ...onEast }], DEPLOYMENTS, 'new')).toBe('unknown');
  expect(match([{ ...SOUND, objects: [{ namespaceSelectors: [{ matchLabels: { a: 'b' } }] }] }])).toBe('unknown');
  const invalid = [{ ...op({ op: 'remove' }), ...onEast, ...deployments }];
  expect([match(invalid), match(invalid, CONFIG_MAPS), match(invalid, DEPLOYMENTS, 'west')]).toEqual([
    'broken',
    [],
    [],
  ]);
  const misspelt = [{ ...SOUND, objects: [{ resources: ['deploymnets'] }] }];
  expect([match(misspelt), match(misspelt, CONFIG_MAPS)]).toEqual(['broken', []]);
});

test.each<[string, Json[]]>([
  ['has 201 rules', Array(201).fill(SOUND)],
  ['is larger than 262144 bytes', [{ merge: { a: 'x'.repeat(262_144) } }]],
  ['nests more than 50 deep', [{ merge: nested(20_000) }]],
])('a spec that %s is not read, and holds everything back', (problem, rules) => {
  expect(compile(...rules).problems).toEqual([expect.stringContaining(`spec ${problem}`)]);
  expect(match(rules)).toBe('broken');
});

test("a rule's hash follows its changes, and not its selectors, its place or the order of its keys", () => {
  const hashes = compile(
    { merge: { a: '{{ .a }}', b: 2n ** 60n } },
    { merge: { b: 2n ** 60n, a: '{{ .a }}' }, ...onEast },
    { merge: { a: '{{ .a }}', b: 2n ** 60n + 1n } },
    { merge: { a: '{{ .a }}', b: 2n ** 60n }, expandTemplates: true },
  ).rules.map(({ hash }) => hash);
  expect(hashes.map((hash) => hashes.indexOf(hash))).toEqual([0, 0, 2, 3]);
});

test.each<[string, Json, number]>([
  ['was dropped', { list: [{ b: 1 }] }, 1],
  ['was kept', { list: [{ a: null, b: 1 }] }, 0],
  ['is of a rule that has been edited since', { list: [{ b: 2 }] }, 0],
])("a null in kubectl's record that %s", (_what, merge, errors) => {
  const record = JSON.stringify(overrideOf({ merge: { list: [{ a: null, b: 1 }] } }));
  const override = overrideOf({ merge });
  override.metadata.annotations = { 'kubectl.kubernetes.io/last-applied-configuration': record };
  const dropped = expect.stringContaining('spec.rules[0].merge.list[0].a: kubectl apply drops a null');
  expect(validateOverride(override, { catalog, apiGroups: undefined }).errors).toEqual(Array(errors).fill(dropped));
});
