import { describe, expect, test } from 'vitest';
import { until } from '../../../support/api.js';
import { CRDS } from '../../../support/crds.js';
import { expectOn } from '../../../support/members.js';
import {
  configMap,
  createWidgetCrd,
  deliver,
  east,
  inGroup,
  meta,
  passSentinel,
  ready,
  scene,
  WEB,
} from './setting.js';
import {
  app,
  deployment,
  deployments,
  editOnMember,
  env,
  expectNotReady,
  expectPart,
  expectSilentRestart,
  podOf,
  withPod,
} from './workloads.js';

const envOf = (object) => podOf(object).containers[0].env;
const ENV = '/spec/template/spec/containers/0/env';

describe('objects that server-side apply does not take as they are', () => {
  test('any text arrives byte for byte, in values and in keys', async () => {
    const texts = [
      'a\u0085b',
      'a\u2028 b\u2029 c',
      '\u007f\u0080\u009f',
      '\ufeff\ufffe\uffff',
      '\u0000\t😀',
      ' <<: ~ ',
    ];
    const data = Object.fromEntries(texts.map((text, index) => [`k${index}`, text]));
    const spec = { ['k'.repeat(2_000)]: 'long key', 'a\u0085b': texts };
    await scene.configMap('text', WEB, data);
    const { widgets, widget } = await createWidgetCrd();
    await scene.api.create(widgets, { ...widget('keys'), spec });
    await deliver(['customresourcedefinitions', 'widgets']);
    await expectPart(configMap('text'), (found) => found.data, data);
    await expectPart(`${widgets}/keys`, (found) => found.spec, spec);
    await ready();
  });

  test("a custom resource's null and empty list are repaired", async () => {
    const { widgets, widget } = await createWidgetCrd();
    const spec = { nothing: null, none: [], other: 1 };
    await scene.api.create(widgets, { ...widget('empty'), spec });
    await deliver(['customresourcedefinitions', 'widgets']);
    await expectPart(`${widgets}/empty`, (found) => found.spec, spec);
    for (const field of ['nothing', 'none']) {
      await editOnMember(`${widgets}/empty`, 'kubectl-edit', { op: 'remove', path: `/spec/${field}` });
      await expectPart(`${widgets}/empty`, (found) => found.spec, spec);
    }
  });

  test('a list that repeats a key arrives, follows edits, is repaired, and rests', async () => {
    const path = `${deployments()}/d`;
    const edit = (more) => scene.api.patch(path, withPod({ containers: [app(more)] }));
    const ports = [{ containerPort: 80 }, { containerPort: 80, name: 'again' }];
    await scene.api.create(
      deployments(),
      deployment('d', { containers: [app({ env: env('A=1', 'B=2', 'A=3'), ports })] }),
    );
    const delivery = await deliver(['deployments']);
    await expectPart(path, envOf, env('A=1', 'B=2', 'A=3'));
    await ready();
    await expectSilentRestart(delivery);

    const mesh = { name: 'mesh', image: 'mesh' };
    await editOnMember(path, 'injector', { op: 'add', path: '/spec/template/spec/containers/-', value: mesh });
    await edit({ env: env('A=1', 'A=4') });
    await expectPart(path, envOf, env('A=1', 'A=4'));
    expect(podOf(await east.api.get(path)).containers).toMatchObject([{ name: 'app' }, mesh]);
    expect(podOf(await east.api.get(path)).containers[0].ports).toBeUndefined();

    await editOnMember(path, 'kubectl-edit', { op: 'replace', path: `${ENV}/0/value`, value: 'drift' });
    await expectPart(path, envOf, env('A=1', 'A=4'));
    await edit({ env: env('C=5') });
    await expectPart(path, envOf, env('C=5'));
    await ready();
  });

  test("an edit under the name of Bindery's field manager is repaired too", async () => {
    await scene.configMap('a', WEB);
    await deliver();
    await ready();
    await editOnMember(configMap('a'), 'bindery', { op: 'replace', path: '/data/value', value: 'drift' });
    await expectOn(east, configMap('a'), { data: { value: '1' } });
  });

  test('items that are moved or repeated on the member are put back', async () => {
    const path = `${deployments()}/d`;
    const wanted = env('A=1', 'B=$(A)');
    await scene.api.create(deployments(), deployment('d', { containers: [app({ env: wanted })] }));
    await deliver(['deployments']);
    await ready();
    await editOnMember(path, 'kubectl-edit', { op: 'move', from: `${ENV}/0`, path: `${ENV}/-` });
    await expectPart(path, envOf, wanted);
    await editOnMember(path, 'kubectl-edit', { op: 'add', path: `${ENV}/-`, value: env('A=2')[0] });
    await expectPart(path, envOf, wanted);
  });

  test('a Service follows a change of type, and a changed port with its nodePort is repaired', async () => {
    const path = scene.path('services', 's');
    const ports = [{ name: 'web', port: 80, nodePort: 30_080 }];
    await scene.api.create(scene.path('services'), { metadata: meta('s'), spec: { type: 'NodePort', ports } });
    await deliver(['services']);
    await ready();
    await editOnMember(path, 'kubectl-edit', { op: 'replace', path: '/spec/ports/0/port', value: 81 });
    await expectOn(east, path, { spec: { ports } });
    await scene.api.patch(path, { spec: { type: 'ExternalName', externalName: 'example.com', ports: null } });
    await expectOn(east, path, { spec: { type: 'ExternalName' } });
    await passSentinel();
    await ready();
  });

  test('an edit arrives after the type has gained a version with a defaulted field', async () => {
    const group = `${scene.namespace}.example.com`;
    const version = (name: string, storage: boolean, more = {}) => {
      const spec = { type: 'object', properties: { size: { type: 'integer' }, ...more } };
      return { name, served: true, storage, schema: { openAPIV3Schema: { type: 'object', properties: { spec } } } };
    };
    const names = { plural: 'gadgets', kind: 'Gadget' };
    const crd = { group, scope: 'Namespaced', names, versions: [version('v1', true)] };
    await scene.api.create(CRDS, { metadata: meta(`gadgets.${group}`), spec: crd });
    const gadget = JSON.stringify({
      apiVersion: `${group}/v1`,
      kind: 'Gadget',
      metadata: meta('g'),
      spec: { size: 1 },
    });
    await until(async () => (await scene.api.raw('POST', inGroup(`${group}/v1`, 'gadgets'), gadget)).status === 201);
    await deliver(['customresourcedefinitions', 'gadgets']);
    await expectOn(east, inGroup(`${group}/v1`, 'gadgets/g'));

    const versions = [version('v1', false), version('v2', true, { mode: { type: 'string', default: 'fast' } })];
    await scene.api.patch(`${CRDS}/gadgets.${group}`, { spec: { versions } });
    const path = inGroup(`${group}/v2`, 'gadgets/g');
    await expectOn(east, path);
    await until(() => scene.api.find(path));
    await scene.api.patch(path, { spec: { size: 2, mode: 'slow' } });
    await expectOn(east, path, { spec: { size: 2, mode: 'slow' } });
    await ready();
  });

  test.each([
    ['refuses', { properties: { other: { type: 'string' } } }, /unknown field "spec.size"/],
    ['prunes', {}, /drops "spec.size"/],
  ])("a field that the member's schema %s is reported, and arrives once it has it", async (_how, older, message) => {
    const group = `${scene.namespace}.example.com`;
    const crd = (spec) => {
      const schema = { openAPIV3Schema: { type: 'object', properties: { spec: { type: 'object', ...spec } } } };
      const versions = [{ name: 'v1', served: true, storage: true, schema }];
      const names = { plural: 'dials', kind: 'Dial' };
      return { metadata: { name: `dials.${group}` }, spec: { group, scope: 'Namespaced', names, versions } };
    };
    const newer = crd({ properties: { size: { type: 'integer' } } });
    await scene.api.create(CRDS, newer);
    await east.api.create(CRDS, crd(older));
    const dial = JSON.stringify({ apiVersion: `${group}/v1`, kind: 'Dial', metadata: meta('d'), spec: { size: 1 } });
    await until(async () => (await scene.api.raw('POST', inGroup(`${group}/v1`, 'dials'), dial)).status === 201);
    await deliver(['dials']);
    await expectNotReady(message);
    await east.api.patch(`${CRDS}/dials.${group}`, newer);
    await expectOn(east, inGroup(`${group}/v1`, 'dials/d'), { spec: { size: 1 } });
    await ready();
  });
});
