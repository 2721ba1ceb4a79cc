import { expect, test } from 'vitest';
import { parsePath, removeAt } from '../../src/model/transform-paths.js';

test.each([
  ['$.spec.replicas', ['spec', 'replicas']],
  ['$.metadata.labels["a.b/c"]', ['metadata', 'labels', 'a.b/c']],
  ['$["a\\"b"].name', ['a"b', 'name']],
])('%s is a path', (text, path) => {
  expect(parsePath(text)).toEqual(path);
});

test.each([
  ['spec', /must start with \$/],
  ['$.spec.', /character 7/],
  ['$..a', /character 2/],
  ['$.a[*].b', /character 4/],
  ['$.a[0]', /character 4/],
  ['$.a-b', /character 4/],
  ['$["\\q"]', /character 2/],
  ['$' + '.a'.repeat(500), /longer than/],
  ...['$', '$.kind', '$.apiVersion', '$.metadata', '$.metadata["name"]', '$.metadata.namespace'].map(
    (text): [string, RegExp] => [text, /would remove/],
  ),
])('path %# is refused', (text, cause) => {
  expect(parsePath(text)).toMatch(cause);
});

test('a removal takes only the field that the object itself has there', () => {
  const object = { a: { b: 1, c: 2 }, list: [{ b: 1 }] };
  for (const path of ['a.b', 'a.c.d', 'list.0', 'list.b', '__proto__.valueOf']) removeAt(object, path.split('.'));
  expect(object).toEqual({ a: { c: 2 }, list: [{ b: 1 }] });
  expect(Object.hasOwn(Object.prototype, 'valueOf')).toBe(true);
});
