import { expect, onTestFinished, test } from 'vitest';
import { Api, until } from './api.js';
import { crdOf, CRDS } from './crds.js';
import { SharedServer } from './shared-servers.js';

const SYSTEM = '/api/v1/namespaces/kube-system';
const WIDGETS = '/apis/example.com/v1/namespaces/used/widgets';
const VIEW = '/apis/rbac.authorization.k8s.io/v1/clusterroles/view';

test('a server that is lent again has lost what was made, changed or deleted on it', async () => {
  const first = (await SharedServer.borrow())!;
  onTestFinished(() => first.giveBack());
  const api = new Api(first.server);
  const metadata = { name: 'used', finalizers: ['example.com/never'] };
  await api.create('/api/v1/namespaces', { metadata });
  await api.create(CRDS, crdOf('example.com', 'Widget'));
  await until(() => api.find(WIDGETS));
  await api.create(WIDGETS, { apiVersion: 'example.com/v1', kind: 'Widget', metadata });
  await api.patch(SYSTEM, { metadata: { annotations: { used: 'yes' } } });
  await api.delete(VIEW);
  // Together these are more than etcd gives in one answer.
  for (const name of 'abcdef') {
    await api.create('/api/v1/namespaces/used/configmaps', { metadata: { name }, data: { big: 'x'.repeat(900_000) } });
  }

  first.giveBack();
  expect(await SharedServer.borrow()).toBe(first);
  expect(await api.find('/api/v1/namespaces/used')).toBeUndefined();
  expect((await api.get(SYSTEM)).metadata.annotations).toBeUndefined();
  expect(await api.find(VIEW)).toBeDefined();
  await api.create(CRDS, crdOf('example.com', 'Widget'));
  expect((await until(() => api.find(WIDGETS))).items).toEqual([]);
});
