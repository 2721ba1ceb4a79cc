import fc from 'fast-check';
import { expect, test } from 'vitest';
import { nextPageSize } from '../../src/kube/paging.js';
import { proxyFromEnvironment } from '../../src/kube/proxy-environment.js';
import { compareRevisions } from '../../src/kube/revision.js';
import { LineSplitter } from '../../src/kube/watch.js';
import { backoffMs } from '../../src/util/backoff.js';
import { canonicalJson, parseJson, stringifyJson } from '../../src/util/json.js';

const key = fc.oneof(fc.string(), fc.constantFrom('__proto__', 'constructor', 'isLosslessNumber', 'toJSON', '9', '10'));
const { value: json } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom(null, true, 0.30000000000000004, 1e300, ':9007199254740993', '\\', '\\":9007199254740993'),
    fc.maxSafeInteger(),
    fc.bigInt(2n ** 53n, 2n ** 63n).chain((big) => fc.constantFrom(big, -big)),
    fc.string({ unit: 'binary' }),
    fc.array(tie('value')),
    fc.array(fc.tuple(key, tie('value'))).map(Object.fromEntries),
  ),
}));

function reversed(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(reversed);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(
    Object.entries(value)
      .reverse()
      .map(([name, item]) => [name, reversed(item)]),
  );
}

test('any value survives printing and parsing, and has one canonical text', () => {
  const property = fc.property(json, (value) => {
    expect(parseJson(stringifyJson(value))).toEqual(value);
    expect(parseJson(canonicalJson(value))).toEqual(value);
    expect(canonicalJson(reversed(value))).toBe(canonicalJson(value));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test.each(['1', '-9223372036854775808'])('sorted text with special keys and the number %s is kept as it is', (n) => {
  const text = `{"__proto__":{"a":${n}},"constructor":1,"isLosslessNumber":true,"toJSON":"x","value":"1"}`;
  expect(stringifyJson(parseJson(text))).toBe(text);
  expect(canonicalJson(reversed(parseJson(text)))).toBe(text);
});

test.each(['hunter2', '{"a":9007199254740993,"b":hunter2}', '[9007199254740993,"hunter2'])(
  'the error for %s does not quote it',
  (text) => expect(() => parseJson(text)).toThrow(/^the text is not valid JSON$/),
);

test('lines are the same wherever the chunks are cut', () => {
  const bytes = Buffer.from('é😀 one\n\n日本語\nrest');
  for (let size = 1; size <= bytes.length; size++) {
    const splitter = new LineSplitter();
    const lines = [];
    for (let at = 0; at < bytes.length; at += size) lines.push(...splitter.push(bytes.subarray(at, at + size)));
    expect([lines, splitter.unfinished !== '']).toEqual([['é😀 one', '日本語'], true]);
  }
});

test.each([
  ['9', '10', -1],
  ['9007199254740993', '9007199254740992', 1],
  ['07', '7', 0],
  ['x', 'x', 0],
  ['x', '1', NaN],
  ['', '1', NaN],
])('revisions %j and %j compare as %d', (a, b, order) => expect(compareRevisions(a, b)).toBe(order));

test.each([
  [1, 100],
  [4, 800],
  [5000, 30_000],
])('the backoff after failure %d is jittered, up to %d ms', (failures, ceiling) => {
  const delays = Array.from({ length: 100 }, () => backoffMs(failures));
  expect(delays.filter((delay) => !(delay >= ceiling / 2 && delay <= ceiling))).toEqual([]);
  expect(new Set(delays).size).toBeGreaterThan(1);
});

test.each([
  ['doubles while pages are small and quick', 500, 200_000, 50, 1000],
  ['stops at a most', 4000, 200_000, 50, 4000],
  ['shrinks after a large page', 4000, 4_000_000, 50, 2000],
  ['shrinks after a slow page', 4000, 200_000, 1600, 1000],
  ['does not fall below the first for being slow', 500, 4_000_000, 9000, 500],
  ['falls below the first to stay within its bytes', 500, 16 * 2 ** 20, 50, 250],
  ['grows back by steps', 5, 1000, 50, 10],
  ['is at least one', 1, 60_000_000, 50, 1],
])('the size of pages %s', (_what, size, characters, ms, next) => {
  expect(nextPageSize(size, { characters, ms })).toBe(next);
});

test.each([
  ['https://api.corp.test', '', true],
  ['http://api.corp.test', '', false],
  ['https://localhost:6443', '', false],
  ['https://127.0.0.9', '', false],
  ['https://[::1]', '', false],
  ['https://api.corp.test', '*', false],
  ['https://api.corp.test', 'x, Corp.test', false],
  ['https://mycorp.test', 'corp.test', true],
  ['https://corp.test', '.corp.test', true],
  ['https://api.corp.test', '*.corp.test:443', false],
  ['https://api.corp.test:6443', 'corp.test:443', true],
  ['https://192.0.2.7', '192.0.2.0/24', false],
  ['https://192.0.2.7', '192.0.3.0/24,2.7,192.0.2.0/99', true],
  ['https://[2001:db8::1]:6443', '[2001:db8:0::1]:6443', false],
])('%s with NO_PROXY=%j may go through HTTPS_PROXY: %s', (server, exceptions, proxied) => {
  const proxy = proxyFromEnvironment(new URL(server), { https_proxy: 'proxy.test:3128', NO_PROXY: exceptions });
  expect(proxy?.href).toBe(proxied ? 'http://proxy.test:3128/' : undefined);
});
