import { expect, test } from 'vitest';
import { POLICIES } from '../../../src/api/well-known.js';
import { admissionFor } from '../../../src/features/addons/admission.js';
import { REGISTRATIONS } from '../../../src/features/addons/api.js';
import { Catalog } from '../../../src/model/catalog.js';
import { review } from '../../../src/tools/admission/review.js';
import { admissionRules } from '../../../src/tools/admission/rules.js';
import type { Json } from '../../support/api.js';
import { DNS, POSTGRES, registration } from './registrations.js';

const catalog = new Catalog({ types: [], failedGroups: new Map() }, undefined);
const stored = registration({ resources: [DNS] }, 'first');
const ask = (request: Json, phase: 'validate' | 'mutate' = 'validate') =>
  review(phase, { uid: 'a', resource: REGISTRATIONS, ...request }, admissionRules([admissionFor(() => [stored])]), {
    catalog,
    apiGroups: undefined,
  });

test('a second primary is refused, and a controller that only looks on is not', () => {
  expect(ask({ object: registration({ resources: [DNS] }) }).status?.message).toMatch(/"first" is already primary/);
  expect(ask({ object: registration({ resources: [{ ...DNS, primary: false }] }) }).allowed).toBe(true);
});

test('once deletion has started the spec is frozen, and finalizers may still go', () => {
  const going = (spec: Json, finalizers: string[]) =>
    registration(spec, 'first', { deletionTimestamp: '2025-01-01T00:00:00Z', finalizers });
  const oldObject = going(stored.spec, ['a']);
  expect(ask({ oldObject, object: going({ resources: [POSTGRES] }, ['a']) }).status?.message).toMatch(/cannot change/);
  expect(ask({ oldObject, object: going(stored.spec, []) }).allowed).toBe(true);
});

test("an extension's defaults are written out", () => {
  const { patch = '' } = ask({ object: stored }, 'mutate');
  expect(JSON.parse(Buffer.from(patch, 'base64').toString())).toMatchObject([
    { op: 'add', path: '/spec/resources', value: [{ ...DNS, primary: true, reconcileTimeout: '3m0s' }] },
  ]);
});

test.each([
  ['dns', true, 0],
  ['dsn', true, 1],
  ['dns audit', false, 0],
  ['dns,-dns', false, 0],
])('a policy with the extensions %j is admitted: %s, with %i warnings', (text, allowed, warnings) => {
  const object = { metadata: { name: 'a', annotations: { 'bindery.dev/extensions': text } }, spec: {} };
  const response = ask({ resource: POLICIES, object });
  expect([response.allowed, response.warnings?.length]).toEqual([allowed, warnings]);
});

test.each([
  ['dsn', true],
  ['dns audit', false],
])('with the controller off, only the syntax of %j counts: it is admitted: %s', (text, allowed) => {
  const object = { metadata: { name: 'a', annotations: { 'bindery.dev/extensions': text } }, spec: {} };
  const rules = admissionRules([admissionFor()]);
  const response = review('validate', { uid: 'a', resource: POLICIES, object }, rules, {
    catalog,
    apiGroups: undefined,
  });
  expect(response).toMatchObject({ allowed, warnings: [] });
  expect(rules.map(({ type }) => type)).not.toContain(REGISTRATIONS);
});
