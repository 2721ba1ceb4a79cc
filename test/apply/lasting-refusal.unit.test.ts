import { expect, test } from 'vitest';
import { decideRecreate } from '../../src/apply/decide-replacement.js';
import { isLasting } from '../../src/apply/lasting-refusal.js';
import { ApiError } from '../../src/kube/errors.js';

const refusal = (status: number, message = '', field?: string) =>
  new ApiError(message, { status, reason: '', details: { causes: [{ field }] } });
const invalid = (message = 'field is immutable') => refusal(422, message, 'spec');
const afterDryRun = (obstacle?: string) => {
  const facts = { dryRunRefusal: refusal(403, 'exceeded quota'), isConfirmed: true };
  const decision = decideRecreate(facts, { refusal: invalid(), obstacle, hasOwnRules: false });
  return 'error' in decision && decision.error;
};

test.each([
  ['an immutable field', 'apps/v1 Deployment', invalid(), true],
  ['an object that the cluster cannot store', 'example.com/v1 Widget', refusal(413), true],
  ['a replacement that needs consent', 'batch/v1 Job', afterDryRun('It needs consent'), true],
  ['a replacement that waits for a quota', 'batch/v1 Job', afterDryRun(), false],
  ['a schema, which may be about to change', 'example.com/v1 Widget', invalid(), false],
  ['a claim, which may be about to be bound', 'v1 PersistentVolumeClaim', invalid(), false],
  ['a port that another Service holds', 'v1 Service', invalid('provided port is already allocated'), false],
  ['an invalid CRD', 'apiextensions.k8s.io/v1 CustomResourceDefinition', invalid(), true],
  ['a stored version', 'apiextensions.k8s.io/v1 CustomResourceDefinition', invalid('status.storedVersions[0]'), false],
  ['a webhook', 'v1 ConfigMap', invalid('admission webhook "w" denied the request'), false],
  ['an admission policy', 'v1 ConfigMap', refusal(422), false],
  ['an unknown field', 'v1 ConfigMap', refusal(400, 'strict decoding error: unknown field "dat"'), true],
  ['a wrong type, in an apply', 'v1 ConfigMap', refusal(500, 'failed to create typed patch object'), true],
  ['a field that a CRD may yet bring', 'example.com/v1 Widget', refusal(400, 'strict decoding error'), false],
  ['any other error of the server', 'v1 ConfigMap', refusal(500), false],
  ['missing rights', 'v1 ConfigMap', refusal(403), false],
])('whether a refusal lasts: %s', (_case, type, error, lasts) => {
  const [apiVersion = '', kind = ''] = type.split(' ');
  expect(isLasting(error, { apiVersion, kind, namespace: 'a', name: 'b' })).toBe(lasts);
});
