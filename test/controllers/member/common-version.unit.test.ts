import { expect, test } from 'vitest';
import { chooseVersion } from '../../../src/controllers/member/common-version.js';

const crd = (spec: object, strategy = 'None') => ({
  conversion: { strategy },
  versions: [{ name: 'v1', served: true, schema: { openAPIV3Schema: { properties: { spec } } } }],
});
const manifest = {
  apiVersion: 'a.dev/v2',
  kind: 'A',
  metadata: { name: 'a' },
  spec: { ports: [{ port: 1, tls: true }] },
};
const ports = (properties: object) => ({ properties: { ports: { items: { properties } } } });
const OPEN = { 'x-kubernetes-preserve-unknown-fields': true };
const refusal = (pattern: RegExp) => ({ obstacle: expect.stringMatching(pattern) });

test.each([
  ['a version that has every field is chosen', ['v1'], crd(ports({ port: {}, tls: {} })), { version: 'v1' }],
  ['so is one that preserves unknown fields', ['v1'], crd(OPEN), { version: 'v1' }],
  ['so is one that has a map there', ['v1'], crd({ additionalProperties: OPEN }), { version: 'v1' }],
  ['a field that would be pruned is named', ['v1'], crd(ports({ port: {} })), refusal(/v1 has no spec.ports\[0].tls/)],
  ['a declared field prunes inside an open one', ['v1'], crd({ ...OPEN, ...ports({ port: {} }) }), refusal(/tls/)],
  ["a webhook's conversion is not guessed at", ['v1'], crd(OPEN, 'Webhook'), refusal(/cannot check/)],
  ["nor is a built-in type's", ['v1'], undefined, refusal(/cannot check/)],
  ["with nothing in common, the hub's versions are named", ['v0'], crd(OPEN), refusal(/hub serves v2, v1\./)],
])('%s', (_promise, member, spec, expected) => {
  expect(chooseVersion(manifest, { hub: ['v2', 'v1'], member }, spec)).toEqual(expected);
});
