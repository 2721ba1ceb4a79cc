import { describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../../support/api.js';
import { CRDS } from '../../support/crds.js';
import { expectOn } from '../../support/members.js';
import type { TestCluster } from '../../support/servers.js';
import {
  defineWidgets,
  deliver,
  east,
  group,
  hub,
  ready,
  scene,
  TEXT,
  widget,
  widgetClause,
  widgets,
} from './setting.js';

const w = (version: string) => `${widgets(version)}/w`;
const A = { a: TEXT };

async function stopServing({ api }: TestCluster, version: string) {
  const path = `${CRDS}/widgets.${group()}`;
  const versions = (await api.get(path)).spec.versions.map((each: Json) => ({
    ...each,
    served: each.name !== version,
  }));
  await api.patch(path, { spec: { versions } });
  await until(async () => (await api.raw('GET', widgets(version))).status === 404);
}

describe('a schema that changes', () => {
  test('a field that is added to the CRD and set at once arrives, every time', async () => {
    const fields = ['a', 'b', 'c', 'd'];
    const schemaOf = (names: string[]) => ({ v1: Object.fromEntries(names.map((name) => [name, TEXT])) });
    await Promise.all([defineWidgets(hub, schemaOf(['a'])), defineWidgets(east, schemaOf(fields))]);
    await hub.api.create(widgets('v1'), widget('v1', { a: 'set' }));
    await deliver(widgetClause());
    await ready();
    for (const [index, field] of [...fields.entries()].slice(1)) {
      await defineWidgets(hub, schemaOf(fields.slice(0, index + 1)));
      await until(async () => (await hub.api.patch(w('v1'), { spec: { [field]: 'set' } })).spec[field]);
      await expectOn(east, w('v1'), { spec: { [field]: 'set' } });
    }
  });

  test('a new default and a dropped field arrive with no edit of the object, even across a restart', async () => {
    await Promise.all([
      defineWidgets(hub, { v1: { ...A, b: TEXT } }),
      defineWidgets(east, { v1: { ...A, b: TEXT, c: TEXT } }),
    ]);
    await hub.api.create(widgets('v1'), widget('v1', { a: '1', b: '1' }));
    const { controller } = await deliver(widgetClause());
    await ready();
    const c = { ...TEXT, default: 'new' };
    await defineWidgets(hub, { v1: { ...A, b: TEXT, c } });
    await expectOn(east, w('v1'), { spec: { c: 'new' } });
    await controller.stop();
    await defineWidgets(hub, { v1: { ...A, c } });
    await until(async () => !(await hub.api.get(w('v1'))).spec.b);
    await scene.start();
    await eventually(async () => expect((await east.api.get(w('v1'))).spec).toEqual({ a: '1', c: 'new' }));
  });
});

describe('versions that change', () => {
  test('drift is repaired after the member drops the version that was watched', async () => {
    await Promise.all([defineWidgets(hub, { v1: A }), defineWidgets(east, { v1: A, v2: A })]);
    await hub.api.create(widgets('v1'), widget('v1', { a: '1' }));
    const { proxy } = await deliver(widgetClause());
    await ready();
    await stopServing(east, 'v2');
    await until(() => !proxy.openWatches.some(({ path }) => path.includes(`${group()}/v2`)));
    await east.api.patch(w('v1'), { spec: { a: 'drift' } });
    await expectOn(east, w('v1'), { spec: { a: '1' } });
  });

  test('edits arrive, and the object keeps its UID, after the hub drops the version that was watched', async () => {
    for (const cluster of [hub, east]) await defineWidgets(cluster, { v1: A, v2: A });
    await hub.api.create(widgets('v1'), widget('v1', { a: '1' }));
    await deliver(widgetClause());
    const { uid } = (await expectOn(east, w('v1'))).metadata;
    await stopServing(hub, 'v2');
    await until(async () => (await scene.manifests('east'))[0]?.apiVersion.endsWith('/v1'));
    await hub.api.patch(w('v1'), { spec: { a: '2' } });
    await expectOn(east, w('v1'), { metadata: { uid }, spec: { a: '2' } });
  });

  test('an older member gets a version that both serve, unless that would lose a field', async () => {
    await Promise.all([defineWidgets(hub, { v2: { ...A, b: TEXT }, v1: A }), defineWidgets(east, { v1: A })]);
    await hub.api.create(widgets('v2'), widget('v2', { a: '1' }));
    await deliver(widgetClause());
    await expectOn(east, w('v1'), { spec: { a: '1' } });
    await ready();
    await east.api.patch(w('v1'), { spec: { a: 'drift' } });
    await expectOn(east, w('v1'), { spec: { a: '1' } });

    await hub.api.patch(w('v2'), { spec: { a: '2', b: '2' } });
    const message = expect.stringMatching(
      /cluster serves \S+ only in v1; the hub serves v2, v1, but v1 has no spec\.b/,
    );
    await scene.expectCondition('web', { type: 'Ready', status: 'False', message });
    expect((await east.api.get(w('v1'))).spec).toEqual({ a: '1' });
    await hub.api.patch(w('v2'), { spec: { b: null } });
    await expectOn(east, w('v1'), { spec: { a: '2' } });
    await hub.api.patch(w('v2'), { spec: { b: '3' } });
    await defineWidgets(east, { v2: { ...A, b: TEXT }, v1: A });
    await expectOn(east, w('v2'), { spec: { a: '2', b: '3' } });
    await ready();
  });

  test("a ManagedResource's drift is repaired after its target drops the version that was watched", async () => {
    await defineWidgets(east, { v1: A, v2: A });
    const proxy = await scene.proxy(east);
    await scene.start({
      controllers: ['resources'],
      resources: { namespaces: [scene.namespace], target: proxy.kubeconfig },
    });
    const stringData = { objects: JSON.stringify(widget('v1', { a: '1' })) };
    await hub.api.create(scene.path('secrets'), { metadata: { name: 'app' }, stringData });
    const apiVersion = 'resources.gardener.cloud/v1alpha1';
    const resources = `/apis/${apiVersion}/namespaces/${scene.namespace}/managedresources`;
    const spec = { secretRefs: [{ name: 'app' }] };
    await hub.api.create(resources, { apiVersion, kind: 'ManagedResource', metadata: { name: 'app' }, spec });
    await expectOn(east, w('v1'));
    await stopServing(east, 'v2');
    await until(() => !proxy.openWatches.some(({ path }) => path.includes(`${group()}/v2`)));
    await east.api.patch(w('v1'), { spec: { a: 'drift' } });
    await expectOn(east, w('v1'), { spec: { a: '1' } });

    await hub.api.patch(scene.path('secrets', 'app'), {
      stringData: { objects: JSON.stringify(widget('v2', { a: '2' })) },
    });
    const message = expect.stringMatching(/in version v2, and the cluster serves \S+ only in v1/);
    await expectOn(hub, `${resources}/app`, {
      status: { conditions: expect.arrayContaining([expect.objectContaining({ message })]) },
    });
  });
});
