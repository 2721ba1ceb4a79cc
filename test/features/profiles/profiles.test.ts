import { afterEach, expect, onTestFinished, test } from 'vitest';
import { KubeClient } from '../../../src/kube/client.js';
import { healthOf } from '../../../src/model/health/health.js';
import { settingsFrom } from '../../../src/model/settings.js';
import { Observer } from '../../../src/tools/query/observer.js';
import { live, typeOf } from '../../model/health/objects.js';
import { eventually, type Json } from '../../support/api.js';
import type { Match } from '../../support/proxy.js';
import { useScene } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';

const hub = useCluster();
const scene = useScene(hub);

const PROFILES = '/apis/bindery.dev/v1alpha1/kindprofiles';
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const NAME = 'databases.example.com';
const ofProfiles: Match = ({ path }) => path.startsWith(PROFILES);
const rule = (healthy: string) => ({ spec: { health: [{ healthy }] } });
const createProfile = (healthy: string) =>
  hub.api.create(PROFILES, {
    apiVersion: 'bindery.dev/v1alpha1',
    kind: 'KindProfile',
    metadata: { name: NAME },
    ...rule(healthy),
  });

afterEach(() => hub.api.raw('DELETE', PROFILES));

/** Its type has no status subresource. */
async function defineDatabases(properties: Json) {
  const schema = { openAPIV3Schema: { type: 'object', properties } };
  const names = { kind: 'Database', plural: 'databases' };
  const versions = [{ name: 'v1', served: true, storage: true, schema }];
  const spec = { group: 'example.com', scope: 'Namespaced', names, versions };
  await hub.api.create(CRDS, { metadata: { name: NAME }, spec });
  onTestFinished(async () => {
    await hub.api.delete(`${CRDS}/${NAME}`);
    await eventually(async () => expect(await hub.api.find(`${CRDS}/${NAME}`)).toBeUndefined());
  });
}

/** A command's view of the hub. */
async function observe(kubeconfig = hub.kubeconfig) {
  const client = await KubeClient.connect({ path: kubeconfig });
  onTestFinished(() => client.close());
  const warnings: string[] = [];
  const servers = { wds: client, its: client, settings: settingsFrom({}) };
  const observer = await Observer.open(servers, { follow: true, onWarning: (text) => warnings.push(text) });
  const health = (object = live('example.com/v1/Database')) =>
    healthOf(object, typeOf(object, { hasStatus: false }), observer.caches.profiles);
  return { observer, warnings, health };
}

const expectStatus = (status: Json) =>
  eventually(async () => expect((await hub.api.get(`${PROFILES}/${NAME}`)).status).toEqual(status));

test("a profile's mistakes reach its status and an Event, and its type is Unknown until it is mended", async () => {
  await createProfile('true &&\n  self.up');
  await scene.start();
  const error = 'spec.health[0].healthy: line 2, column 3: unknown variable "self". Use obj.';
  await expectStatus({ observedGeneration: 1, errors: [error] });
  await eventually(async () => {
    const events = await hub.api.list('/api/v1/namespaces/default/events');
    expect(events).toContainEqual(expect.objectContaining({ reason: 'InvalidProfile', message: error }));
  });
  const { observer, health } = await observe();
  await observer.loadProfiles();
  expect(health()).toMatchObject({ state: 'Unknown', message: expect.stringContaining('line 2, column 3') });

  await hub.api.patch(`${PROFILES}/${NAME}`, rule('true'));
  await expectStatus({ observedGeneration: 2, warnings: [expect.stringContaining('the hub does not serve')] });
  while (health().state !== 'Healthy') await observer.nextChange();
  await defineDatabases({});
  await expectStatus({ observedGeneration: 2 });
});

test('a new object is not Healthy if its CRD declares a status, although discovery shows none', async () => {
  await defineDatabases({ status: { type: 'object' } });
  const { observer, health } = await observe();
  expect(health()).toMatchObject({ state: 'Unknown', reason: 'Checking' });
  await Promise.all([observer.loadProfiles(), observer.load(observer.caches.crds)]);
  while (health().reason === 'Checking') await observer.nextChange();
  expect(health()).toMatchObject({ state: 'Unknown', reason: 'NoStatus' });

  const withoutStatus = [{ op: 'remove', path: '/spec/versions/0/schema/openAPIV3Schema/properties/status' }];
  await hub.api.raw('PATCH', `${CRDS}/${NAME}`, JSON.stringify(withoutStatus), 'application/json-patch+json');
  while (health().state !== 'Healthy') await observer.nextChange();
});

test('without the right to list profiles, delivery goes on with a warning, and nothing is green', async () => {
  const proxy = await scene.proxy();
  const refusal = proxy.answer(ofProfiles, 403);
  await scene.cluster('east');
  await scene.configMap('web', { app: 'web' });
  await scene.policy('web', [scene.clause({ app: 'web' })]);
  await scene.start({ wds: proxy.kubeconfig });
  await scene.expectMailbox('east', ['web']);
  await scene.expectSynced('web');
  expect(JSON.stringify(scene.logs)).toContain('Bindery may not list KindProfiles');

  const { observer, warnings, health } = await observe(proxy.kubeconfig);
  await observer.loadProfiles();
  expect(warnings).toEqual([expect.stringContaining('kindprofiles.bindery.dev')]);
  expect(health(live('v1/ConfigMap'))).toMatchObject({ state: 'Unknown', reason: 'ProfileUnreadable' });

  await createProfile('1 +');
  refusal.remove();
  await expectStatus({ observedGeneration: 1, errors: [expect.stringContaining('syntax error')] });
  while (health(live('v1/ConfigMap')).state !== 'Healthy') await observer.nextChange();
});
