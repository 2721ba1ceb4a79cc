import { expect, test } from 'vitest';
import { isSameOutage } from '../../src/kube/errors.js';

const failure = (cause: string, server = 'https://a:6443') =>
  `Cannot get namespaces kube-system on ${server}: ${cause}`;

test.each([
  ['a refusal continues it', failure('connect ECONNREFUSED 10.0.0.1:6443'), true],
  ["so does a gateway's error", failure('HTTP 503: the answer is not a Kubernetes Status'), true],
  ['so does the failure of another request', 'Cannot get /apis on https://a:6443: no answer came in 30 s', true],
  ['refused credentials are news', failure('401 Unauthorized: the credentials were refused'), false],
  ['so is a missing right', failure('403 Forbidden: forbidden'), false],
  ['so is a certificate that is not trusted', failure('self-signed certificate in certificate chain'), false],
  ['so is another address', failure('the connection was reset', 'https://b:6443'), false],
  ['so is anything but a failed request', 'Secret bindery-system/a-kubeconfig does not exist', false],
])('after a reset, %s', (_promise, later, expected) => {
  expect(isSameOutage(failure('the connection was reset'), later)).toBe(expected);
});
