import { expect, test } from 'vitest';
import { manifestOf } from '../../../src/model/work/manifest.js';
import { follows, render } from '../../../src/stages/render/render.js';

const source = manifestOf({ apiVersion: 'v1', metadata: { name: 'app' }, data: { a: '{{.region}}', b: '{{.zone}}' } });

function inputs(removes: boolean, properties?: Record<string, string>) {
  const paths = removes ? [['data', 'b']] : [];
  const removals = { paths, hash: removes ? 'removals' : '', obstacle: undefined, since: 0, replacing: false };
  return { removals, properties: properties && new Map(Object.entries(properties)) };
}

// Works store these hashes, so a change to one would have an upgrade rewrite them.
test.each([
  ['nothing to do leaves no hash', inputs(false), { a: '{{.region}}', b: '{{.zone}}' }, undefined],
  ['transforms alone', inputs(true), { a: '{{.region}}' }, 'removals'],
  ['templates alone', inputs(false, { region: 'eu', zone: '1' }), { a: 'eu', b: '1' }, '.d53a675a5652'],
  ['a removed field is not expanded', inputs(true, { region: 'eu' }), { a: 'eu' }, 'removals.99e47bdcbc9c'],
])('%s', (_name, given, data, hash) => {
  const result = render(source, 'east', given);
  expect('manifest' in result && JSON.parse(result.manifest.text).data).toEqual(data);
  expect(result.renderHash?.hash).toBe(hash);
});

test('only a property that was read makes a rendering out of date', () => {
  const { renderHash } = render(source, 'east', inputs(true, { region: 'eu', zone: '1' }));
  expect(follows(renderHash, inputs(true, { region: 'eu', zone: '2' }))).toBe(true);
  expect(follows(renderHash, inputs(true, { region: 'us', zone: '1' }))).toBe(false);
});

test('a failure names its field, and ends when the property is given', () => {
  expect(render(source, 'east', inputs(false, { region: 'eu' }))).toMatchObject({ failure: { field: '$.data.b' } });
  expect(render(source, 'east', inputs(false, { region: 'eu', zone: '1' }))).toHaveProperty('manifest');
});
