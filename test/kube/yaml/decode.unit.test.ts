import { brotliCompressSync, constants } from 'node:zlib';
import { expect, test } from 'vitest';
import { decodeManifests } from '../../../src/kube/yaml/decode.js';

const yaml = (name: string, rest = '') => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n${rest}`;
const object = (name: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
const json = (value: unknown) => JSON.stringify(value, null, '\t');
const decode = (input: string | Buffer, name = 'objects') => decodeManifests(name, Buffer.from(input));
const brotli = (input: string | Buffer) =>
  brotliCompressSync(input, { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } });
const BOTH = `${yaml('a')}---\n${yaml('b')}`;
const [a, b] = [object('a'), object('b')];

test.each<[string, string | Buffer, string?]>([
  ['a byte order mark on each document', `\uFEFF${yaml('a')}---\n\uFEFF${yaml('b')}`],
  ['CRLF', BOTH.replaceAll('\n', '\r\n')],
  ['UTF-16 LE', Buffer.from(`\uFEFF${BOTH}`, 'utf16le')],
  ['UTF-16 BE with no mark', Buffer.from(BOTH, 'utf16le').swap16()],
  ['empty documents and comments', `%YAML 1.1\n---\n# nothing\n---\n${yaml('a')}...\n--- # b\n${yaml('b')}---\n`],
  ['a List', json({ apiVersion: 'v1', kind: 'List', items: [a, b] })],
  ['a typed list', 'apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: a}\n- metadata: {name: b}\n'],
  ['concatenated JSON', `${json(a)}${json(b)}\n`],
  ['JSON between separators', `${json(a)}\n---\n${json(b)}`],
  ['Brotli', brotli(BOTH), 'objects.yaml.br'],
])('%s reads like a clean file', async (_form, input, name) => {
  expect((await decode(input, name)).map(({ manifest }) => manifest)).toEqual([a, b]);
});

test.each<[string, unknown]>([
  ['[yes, No, on, OFF, y, "yes", ~]', [true, false, true, false, true, 'yes', null]],
  ['[0644, 0o17, 0x1F, 0b11, 1_000, -012, 08, 1e3, .5]', [420, 15, 31, 3, 1000, -10, 8, 1000, 0.5]],
  [
    '[2024-01-02, 2024-01-02T03:04:05Z, 12:30, 1.2.3, 1e999]',
    ['2024-01-02', '2024-01-02T03:04:05Z', '12:30', '1.2.3', '1e999'],
  ],
  ['[9223372036854775807, -9007199254740993]', [9223372036854775807n, -9007199254740993n]],
  ['[!!str 1, !!int "2", !!binary aGk=]', ['1', 2, 'hi']],
  ['{on: 1, 80: http, k: 1, k: 2}', { true: 1, 80: 'http', k: 2 }],
  [
    '[&x {p: 1, q: 1}, {<<: *x, q: 2}]',
    [
      { p: 1, q: 1 },
      { p: 1, q: 2 },
    ],
  ],
  ['{__proto__: {p: 1}}', JSON.parse('{"__proto__": {"p": 1}}')],
])('%s is read as kubectl reads it', async (text, value) => {
  expect((await decode(yaml('a', `spec: ${text}`)))[0]?.manifest.spec).toEqual(value);
});

test('JSON keeps 64-bit integers, and brackets inside strings', async () => {
  const [first] = await decode(json(a).replace('{', '{"spec": [9223372036854775807, "}\\"{"],'));
  expect(first?.manifest.spec).toEqual([9223372036854775807n, '}"{']);
});

test("each object has its document and line, a List's items too", async () => {
  const list = `kind: List\nitems:\n- ${JSON.stringify(a)}\n- ${JSON.stringify(b)}\n`;
  const found = await decode(`# one\n${yaml('c')}---\n---\n${list}`);
  expect(found.map(({ document, line }) => `${document}:${line}`)).toEqual(['1:2', '3:10', '3:11']);
});

const secret = (rest: string) => yaml('a', rest).replace('ConfigMap', 'Secret');

test("a Secret's data may be empty, or wrapped over lines", async () => {
  const [first] = await decode(secret('data: {a: "aHVu\\r\\ndA==\\n", b: "", c: null}\nstringData: {d: "1!"}'));
  expect(first?.manifest.data).toEqual({ a: 'aHVu\r\ndA==\n', b: '', c: null });
});

const laughs = Array.from({ length: 9 }, (_, i) => `l${i + 1}: &l${i + 1} [${Array(10).fill(`*l${i}`).join()}]`);

test.each<[string, string | Buffer, RegExp, string?]>([
  ['a tab', `${yaml('a')}---\n${yaml('b', 'data:\n\tk: hunter2')}`, /^document 2, line 11: a tab/],
  ['an open quote', yaml('a', 'data: "hunter2'), /^document 1, line 5: a quote/],
  ['a missing separator', yaml('a') + yaml('hunter2'), /line 5: .*"---" missing/],
  ['an unknown alias', yaml('a', 'data: *hunter2'), /line 5: an alias/],
  ['an alias of itself', yaml('a', 'data: &hunter2 [*hunter2]'), /an alias/],
  ['an unfilled template', yaml('a', 'data: {{ hunter2 }}'), /template/],
  ['plain text', 'hunter2', /not a Kubernetes object/],
  ['a nameless item', json([a, { ...a, metadata: {} }]), /item 2 has no metadata.name/],
  ['a name that is a path', yaml('../hunter2'), /no valid metadata.name/],
  ['a number as a label', yaml('a', '  labels: {hunter2: 1}'), /metadata.labels .* quote/],
  ['a number in stringData', secret('stringData: {pin: 1234}'), /stringData key "pin" is not text; quote its value$/],
  ['a list in data', secret('data: {pin: [hunter2]}'), /data key "pin" is not text/],
  ['bad base64', secret('data: {pin: hunter2!}'), /data key "pin" is not base64/],
  ['unpadded base64', secret('data: {pin: hunter2}'), /data key "pin" is not base64/],
  ['text as stringData', secret('stringData: hunter2'), /stringData is not a map/],
  ['cut JSON', `${json(a)}\n{"hunter2":`, /^document 2, line 8: it is not valid JSON/],
  ['Latin-1', Buffer.from(yaml('a', '# hunter2 é.'), 'latin1'), /not UTF-8/],
  ['cut Brotli', brotli(BOTH).subarray(0, 20), /not whole Brotli/, 'x.br'],
  ['a Brotli bomb', brotli(Buffer.alloc(2 ** 25, ' ')), /more than 16 MiB/, 'x.br'],
  ['an alias bomb', yaml('a', `l0: &l0 hunter2\n${laughs.join('\n')}`), /aliases expand too far/],
  ['deep YAML', yaml('a', `spec: ${'['.repeat(100_000)}`), /nests deeper/],
  ['deep JSON', '['.repeat(100_000) + ']'.repeat(100_000), /nests deeper/],
  ['a huge document', yaml('a', `data: ${'x'.repeat(2 ** 22)}`), /larger than 3 MiB/],
])('%s is refused without quoting it', async (_fault, input, message, name) => {
  const error = await decode(input, name).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain('hunter2');
});
