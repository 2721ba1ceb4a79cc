import { randomBytes } from 'node:crypto';
import { brotliDecompressSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { readRevision } from '../../../src/cache/revision-reader.js';
import { encodeContent, idOfData } from '../../../src/model/revision/chunks.js';
import { digestOf, reusing, type RevisionContent } from '../../../src/model/revision/content.js';
import { diffRevisions } from '../../../src/model/revision/diff.js';
import { chunkName, isRevisionOf, numberInName, revisionName } from '../../../src/model/revision/names.js';
import type { Json } from '../../support/api.js';
import { configMap, content, item } from './fixtures.js';

const scaled = (replicas: number, image = 'one') =>
  item('replicationcontrollers', 'web', { spec: { replicas, image } });
const secret = (password: string, info: Json = {}) => item('secrets', 'login', { data: { password } }, info);

function store(stored: RevisionContent) {
  const { chunks, data } = encodeContent(stored);
  const digest = digestOf(stored);
  const name = revisionName('web', 7, digest);
  const specs = new Map<string, Json>([...data].map(([id, text]) => [chunkName('web', id), { data: text }]));
  specs.set(name, { policy: 'web', number: 7, digest, hub: 'hub', chunks });
  const reader: Json = {
    get: (_type: Json, at: Json) => Promise.resolve(specs.has(at.name) ? { spec: specs.get(at.name) } : undefined),
  };
  return { name, specs, data, read: (): Promise<Json> => readRevision(reader, name) };
}

describe('what makes another revision', () => {
  const base = digestOf(content([configMap('a', '1'), scaled(2), secret('x')]));
  test.each([
    ['the order of the objects', false, [secret('x'), scaled(2), configMap('a', '1')], {}],
    [
      'a new version with the same content',
      false,
      [configMap('a', '1', { resourceVersion: '9' }), scaled(2), secret('x')],
      {},
    ],
    ['a count of replicas', false, [configMap('a', '1'), scaled(5), secret('x')], {}],
    [
      "a Secret's values, labels or UID",
      false,
      [configMap('a', '1'), scaled(2), secret('y', { uid: 'u', labels: { a: 'b' } })],
      {},
    ],
    ['an edit', true, [configMap('a', '1'), scaled(2, 'two'), secret('x')], {}],
    ['an object created anew', true, [configMap('a', '1', { uid: 'u' }), scaled(2), secret('x')], {}],
    ['one Secret less', true, [configMap('a', '1'), scaled(2)], {}],
    ['an Override', true, [configMap('a', '1'), scaled(2), secret('x')], { overrides: [{ name: 'o', spec: {} }] }],
  ])('%s: %s', (_what, differs, items, settings) => {
    expect(digestOf(content(items, settings)) !== base).toBe(differs);
  });
});

describe('chunks', () => {
  test('give back objects of any size, and integers of any length', async () => {
    const large = configMap('large', randomBytes(1_200_000).toString('base64'));
    const items = [
      large,
      item('things', 'big', { spec: { id: 2n ** 62n + 1n } }),
      configMap('constructor', '1'),
      secret('x'),
    ];
    const stored = store(content(items, { transforms: { things: { paths: [['spec', 'x']], hash: 'h' } } }));
    expect(Math.max(...[...stored.data.values()].map(({ length }) => length))).toBe(512 * 1024);
    const read = await stored.read();
    for (const { object, manifest } of items) expect(read.objects.get(object.key).manifest?.text).toBe(manifest?.text);
    expect(read.settings.transforms.things.paths).toEqual([['spec', 'x']]);
  });

  test("hold neither a Secret's values, nor its labels, nor the UID that salts their digests", () => {
    const login = secret('hunter2', { uid: 'the-salt', labels: { hint: 'hunter2' } });
    const { data } = encodeContent(content([login]));
    const text = [...data.values()].map((each) => brotliDecompressSync(Buffer.from(each, 'base64')).toString()).join();
    expect(text).toContain('login');
    expect(text).not.toMatch(/hunter2|the-salt/);
  });

  test.each([
    ['edited', (items: Json[]) => items.with(500, configMap('c-500', 'new', { resourceVersion: '3' })), 1],
    ['added', (items: Json[]) => [...items, configMap('c-500-more', '1')], 2],
    ['removed', (items: Json[]) => items.toSpliced(500, 1), 2],
  ])('one object %s among 1,000 costs a twentieth at most, although every version has moved', (_how, change, most) => {
    const at = (resourceVersion: string) =>
      Array.from({ length: 1_000 }, (_, i) => configMap(`c-${i}`, '1', { resourceVersion }));
    const first = content(at('1'));
    const [before, after] = [encodeContent(first), encodeContent(reusing(content(change(at('2'))), first))];
    const written = [...after.data].filter(([id]) => !before.data.has(id)).map(([, text]) => text);
    // Each stored object has this much metadata, or more.
    const bytes = (chunks: string[], data: string[]) =>
      JSON.stringify(chunks).length + data.join('').length + 500 * (data.length + 1);
    expect(written.length).toBeGreaterThan(0);
    expect(written.length).toBeLessThanOrEqual(most);
    expect(bytes(after.chunks, written) * 20).toBeLessThan(bytes(before.chunks, [...before.data.values()]));
  });

  const forge = (specs: Map<string, Json>, name: string) => {
    specs.set(chunkName('web', idOfData('AAAA')), { data: 'AAAA' });
    specs.get(name).chunks.push(idOfData('AAAA'));
  };
  test.each<[string, (specs: Map<string, Json>, name: string, chunk: string) => unknown]>([
    ['does not exist', (specs, name) => specs.delete(name)],
    ['is damaged: its RevisionChunk \\S+ does not exist', (specs, _name, chunk) => specs.delete(chunk)],
    [
      'is damaged: its RevisionChunk \\S+ has been changed',
      (specs, _name, chunk) => specs.set(chunk, { data: 'AAAA' }),
    ],
    ['is damaged: its RevisionChunk \\S+ cannot be decoded', forge],
    ['is damaged: its content does not match', (specs, name) => specs.get(name).chunks.pop()],
  ])('a revision that %s is never given in part', async (message, harm) => {
    const { name, specs, data, read } = store(content([configMap('a', '1')]));
    harm(specs, name, chunkName('web', [...data.keys()].at(-1)!));
    expect(await read()).toEqual({ lost: expect.stringMatching(`^Revision ${name} ${message}`) });
  });
});

test('a diff names what differs, without counts of replicas or anything of a Secret', () => {
  const from = content([configMap('same', '1'), configMap('old', '1'), scaled(2)]);
  const to = content([configMap('same', '1'), scaled(9, 'two'), secret('hunter2')], {
    overrides: [{ name: 'o', spec: { rules: [] } }],
  });
  const { objects, settings } = diffRevisions(from, to);
  expect(
    objects.map(({ ref, change, before, after }) => [
      ref.name,
      change,
      before?.spec ?? before?.data,
      after?.spec ?? after,
    ]),
  ).toEqual([
    ['old', 'removed', { value: '1' }, undefined],
    ['web', 'changed', { replicas: 9, image: 'one' }, { replicas: 9, image: 'two' }],
    ['login', 'added', undefined, undefined],
  ]);
  expect(settings).toMatchObject([{ kind: 'Override', name: 'o', change: 'added' }]);
});

test("a revision's name tells its number and its policy, whatever that is called", () => {
  const long = revisionName('a'.repeat(253), 12, '0123456789abcdef');
  expect([long.length < 100, numberInName(long), isRevisionOf('a'.repeat(253), long)]).toEqual([true, 12, true]);
  const name = revisionName('web-1', 2, '12345678');
  expect([numberInName(name), isRevisionOf('web-1', name), isRevisionOf('web', name)]).toEqual([2, true, false]);
});
