import { beforeAll, expect, test } from 'vitest';
import { apiVersionOf, typeKey } from '../../../src/api/identity.js';
import type { ResourceType } from '../../../src/api/object.js';
import { DEPLOYMENTS, INSTALLATIONS, REGISTRATIONS } from '../../../src/features/addons/api.js';
import { parseRegistration } from '../../../src/features/addons/registration.js';
import { KubeClient } from '../../../src/kube/client.js';
import { ensureCrds } from '../../../src/kube/crds.js';
import type { Json } from '../../support/api.js';
import { useCluster } from '../../support/servers.js';
import { DNS, FULL, INVALID, POSTGRES, registration } from './registrations.js';

const hub = useCluster();
const pathOf = (type: ResourceType) => `/apis/${apiVersionOf(type)}/${type.resource}`;
const create = (type: ResourceType, name: string, body: Json) =>
  hub.api.create(`${pathOf(type)}?fieldValidation=Strict`, {
    apiVersion: apiVersionOf(type),
    kind: type.kind,
    metadata: { name },
    ...body,
  });

beforeAll(async () => {
  const client = await KubeClient.connect({ path: hub.kubeconfig });
  const problems = await ensureCrds(client, [REGISTRATIONS, DEPLOYMENTS, INSTALLATIONS].map(typeKey));
  client.close();
  expect(problems).toEqual([]);
});

const secrets = { pullSecretRef: { name: 'p' }, caBundleSecretRef: { name: 'c' } };
const refs = { registrationRef: { name: 'r', uid: '1' }, seedRef: { apiVersion: 'v1', kind: 'Seed', name: 's' } };

test.each<[string, ResourceType, Json]>([
  ['registration', REGISTRATIONS, { spec: FULL }],
  [
    'raw',
    DEPLOYMENTS,
    { helm: { rawChart: 'YQ==', values: { a: [{ b: 1 }], c: null } }, injectGardenKubeconfig: true },
  ],
  ['by-ref', DEPLOYMENTS, { helm: { ociRepository: { ref: 'r.example/a:1@sha256:0', ...secrets } } }],
  ['by-parts', DEPLOYMENTS, { helm: { ociRepository: { repository: 'r.example/a', tag: '1', digest: 'sha256:0' } } }],
  ['installation', INSTALLATIONS, { spec: { ...refs, deploymentRef: { name: 'd', resourceVersion: '2' } } }],
])('"%s" is stored whole, and a status does not raise its generation', async (name, type, body) => {
  const time = '2024-01-01T00:00:00Z';
  const condition = { type: 'Valid', status: 'False', reason: 'R', message: '', lastTransitionTime: time };
  const status = { observedGeneration: 1, errors: ['e'], conditions: [{ ...condition, lastUpdateTime: time }] };
  await create(type, name, body);
  const stored = await hub.api.patch(`${pathOf(type)}/${name}/status`, { status });
  expect(stored).toMatchObject({ ...body, status, metadata: { generation: 1 } });
});

test("the schema's defaults are those of the parser", async () => {
  const spec = { resources: [POSTGRES, { ...DNS, lifecycle: {} }], deployment: {} };
  const stored = await create(REGISTRATIONS, 'a', { spec });
  const [before, after] = ['BeforeKubeAPIServer', 'AfterKubeAPIServer'];
  expect(stored.spec).toEqual({
    resources: [
      { ...POSTGRES, primary: true },
      { ...DNS, primary: true, lifecycle: { reconcile: after, delete: before, migrate: before } },
    ],
    deployment: { policy: 'OnDemand' },
  });
  expect(parseRegistration(stored)).toEqual(parseRegistration(registration(spec)));
});

test.each(INVALID)('a registration with %s is refused', async (_what, spec, message) => {
  const error = await create(REGISTRATIONS, 'bad', { spec }).catch((thrown) => thrown);
  expect([400, 422]).toContain(error.status);
  expect(JSON.parse(error.body).message).toMatch(message);
});

test('primary cannot change, though pairs may come, go and move', async () => {
  await create(REGISTRATIONS, 'edited', { spec: { resources: [{ ...DNS, primary: false }] } });
  const edit = (...resources: Json[]) => hub.api.patch(`${pathOf(REGISTRATIONS)}/edited`, { spec: { resources } });
  await edit(POSTGRES, { ...DNS, primary: false });
  await expect(edit(POSTGRES, DNS)).rejects.toThrow(/primary.*cannot change/);
  await expect(edit({ ...POSTGRES, primary: false })).rejects.toThrow(/primary.*cannot change/);
  expect((await edit(POSTGRES)).spec.resources).toHaveLength(1);
});

test.each<[string, Json, RegExp]>([
  ['no helm', undefined, /helm: Required/],
  ['no chart', { values: {} }, /exactly one of/],
  ['two charts', { rawChart: 'YQ==', ociRepository: { ref: 'a' } }, /exactly one of/],
  ['an empty repository', { ociRepository: {} }, /either ref alone/],
  ['a ref and a tag', { ociRepository: { ref: 'a', tag: '1' } }, /either ref alone/],
  ['a repository alone', { ociRepository: { repository: 'a' } }, /either ref alone/],
  ['a bare digest', { ociRepository: { repository: 'a', digest: '00' } }, /digest/],
])('a deployment with %s is refused', async (_what, helm, message) => {
  await expect(create(DEPLOYMENTS, 'bad', { helm })).rejects.toThrow(message);
});

test('an installation keeps its registration and member, and may change its deployment', async () => {
  await expect(create(INSTALLATIONS, 'bad', { spec: { seedRef: refs.seedRef } })).rejects.toThrow(/registrationRef/);
  await create(INSTALLATIONS, 'fixed', { spec: refs });
  const edit = (field: string) => hub.api.patch(`${pathOf(INSTALLATIONS)}/fixed`, { spec: { [field]: { name: 'x' } } });
  await expect(edit('seedRef')).rejects.toThrow(/cannot change/);
  await expect(edit('registrationRef')).rejects.toThrow(/cannot change/);
  expect((await edit('deploymentRef')).spec.deploymentRef.name).toBe('x');
});
