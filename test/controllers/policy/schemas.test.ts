import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { packagePath } from '../../../src/util/package-root.js';
import { eventually, until, type Json } from '../../support/api.js';
import { CRDS } from '../../support/crds.js';
import { BINDINGS, POLICIES, useScene } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';

const scene = useScene(useCluster());
const CONDITION = ['type', 'status', 'reason', 'message', 'lastTransitionTime'];
const OPTIONS = ['createOnly', 'statusCollectors', 'wantSingletonReportedState', 'wantMultiWECReportedState'];
// Writing this label would give the object a new version, which the Binding would follow at some later time.
const COUNTED = { 'kubestellar.io/executing-count': '1' };

function prune(schema: Json, fields: string[]) {
  for (const field of fields) Reflect.deleteProperty(schema.properties, field);
}

function likeCurrent(policy: Json, binding: Json) {
  prune(policy.spec, ['wantSingletonReportedState']);
  prune(policy.status, ['objects', 'clusters', 'rollup']);
  for (const { status } of [policy, binding]) {
    status.required = ['observedGeneration'];
    status.properties.conditions.items.required = CONDITION;
    prune(status.properties.conditions.items, ['lastUpdateTime']);
  }
}

function likeV022(policy: Json, binding: Json) {
  prune(policy.spec.properties.downsync.items, OPTIONS);
  prune(policy.status, ['objects', 'clusters', 'rollup']);
  policy.status.required = ['observedGeneration', 'conditions'];
  policy.status.properties.conditions.items.required = [...CONDITION, 'lastUpdateTime'];
  for (const list of Object.values<Json>(binding.spec.properties.workload.properties)) prune(list.items, OPTIONS);
  binding.status.required = ['observedGeneration'];
  prune(binding.status, ['conditions']);
}

/** Installs the project's own CRDs with another's pruning and required fields. */
async function install(title: string, reshape: (policy: Json, binding: Json) => void) {
  const crds = ['bindingpolicies', 'bindings'].map((name) =>
    parse(readFileSync(packagePath('k8s', 'crds', `${name}.control.kubestellar.io.yaml`), 'utf8')),
  );
  const [policy, binding] = crds.map(({ spec }) => spec.versions[0].schema.openAPIV3Schema.properties);
  reshape(policy, binding);
  for (const { metadata, spec } of crds) {
    // The default shows when the server has begun to use the new schema.
    spec.versions[0].schema.openAPIV3Schema.properties.shape = { type: 'string', default: title };
    await scene.api.patch(`${CRDS}/${metadata.name}`, { spec });
    const probe = { apiVersion: 'control.kubestellar.io/v1alpha1', kind: spec.names.kind, metadata: { name: 'probe' } };
    const path = `/apis/control.kubestellar.io/v1alpha1/${spec.names.plural}?dryRun=All`;
    await until(async () => (await scene.api.create(path, probe)).shape === title);
  }
}

test.each([
  ["Bindery's own", () => undefined],
  ["KubeStellar's current", likeCurrent],
  ["KubeStellar v0.22's", likeV022],
])('with %s schemas, status works and a restart writes nothing', async (title, reshape) => {
  await install(title, reshape);
  await Promise.all([scene.cluster('east'), scene.configMap('a', COUNTED)]);
  const clause = scene.clause({}, { createOnly: true, statusCollectors: ['count'] });
  await scene.policy('good', [clause], { wantSingletonReportedState: true });
  await scene.policy('bad', [{ resources: ['secret'] }]);
  const first = await scene.start();
  await scene.expectMailbox('east', ['a']);
  await scene.expectSynced('good');
  await scene.expectError('bad', /Did you mean "secrets"/);
  await eventually(async () => {
    const bindings = await scene.api.list(BINDINGS);
    expect(bindings).toHaveLength(2);
    for (const { status, metadata } of bindings) expect(status.observedGeneration).toBe(metadata.generation);
  });
  await first.stop();

  const proxy = await scene.proxy();
  await scene.start({ wds: proxy.kubeconfig });
  // Mending a status is the laziest of writes, so by then the other policies have had their turn.
  await scene.policy('sentinel', [{ resources: ['secrets'], namespaces: [scene.namespace] }], { clusterSelectors: [] });
  await scene.expectSynced('sentinel');
  await scene.api.patch(`${POLICIES}/sentinel/status`, { status: { errors: ['stale'] } });
  await until(async () => (await scene.api.get(`${POLICIES}/sentinel`)).status.errors === undefined);
  const writes = proxy.requests.filter(({ isWrite, path, body }) => isWrite && !(path + body).includes('sentinel'));
  expect(writes).toEqual([]);
});

test('if the CRDs may not be read, a pruned field is still written only once', async () => {
  await install('unreadable', likeV022);
  await Promise.all([scene.cluster('east'), scene.configMap('a', COUNTED)]);
  await scene.policy('p', [scene.clause()], { wantSingletonReportedState: true });
  const proxy = await scene.proxy();
  proxy.answer(({ path }) => path.startsWith(CRDS), 403);
  await scene.start({ wds: proxy.kubeconfig });
  await scene.expectSynced('p');
  await until(async () => (await scene.api.get(`${BINDINGS}/p`)).status);

  const before = proxy.requests.length;
  await scene.api.patch(`${POLICIES}/p/status`, { status: { errors: ['stale'] } });
  await until(async () => (await scene.api.get(`${POLICIES}/p`)).status.errors === undefined);
  expect(proxy.requests.slice(before).filter(({ isWrite, path }) => isWrite && path.startsWith(BINDINGS))).toEqual([]);
});
