import { describe, expect, test } from 'vitest';
import { eventually } from '../../../support/api.js';
import { addMember, expectGoneFrom, expectOn } from '../../../support/members.js';
import { CLUSTERS, NAMESPACES, POLICIES } from '../../../support/scene.js';
import {
  condition,
  configMap,
  createWidgetCrd,
  deliver,
  east,
  hub,
  identifier,
  inGroup,
  meta,
  passSentinel,
  podSpec,
  ready,
  scene,
  sentinels,
  WEB,
  west,
} from './setting.js';

describe('delivery', () => {
  test('an object arrives, follows the hub, is repaired and goes', async () => {
    const path = configMap('a');
    await scene.configMap('a', WEB, { value: '1', spare: 'x' });
    await deliver();
    await expectOn(east, path, { data: { value: '1' } });
    await ready();
    await expectOn(hub, `${CLUSTERS}/east`, condition('ManagedClusterConditionAvailable', { status: 'True' }));
    const [work] = await scene.works();
    expect(work).toMatchObject(condition('Applied', { reason: 'AppliedManifestWorkComplete', observedGeneration: 1 }));
    expect(work).toMatchObject(condition('Available', { status: 'True' }));
    expect(work.status.resourceStatus.manifests).toMatchObject([
      { resourceMeta: { ordinal: 0, version: 'v1', kind: 'ConfigMap', ...identifier('a') } },
    ]);

    await scene.api.patch(path, { data: { value: '2', spare: null } });
    expect((await expectOn(east, path, { data: { value: '2' } })).data).toEqual({ value: '2' });

    await east.api.patch(path, { data: { value: 'drift', theirs: 'kept' } });
    await expectOn(east, path, { data: { value: '2', theirs: 'kept' } });
    await east.api.patch(path, { data: { value: null }, metadata: { labels: null } });
    await expectOn(east, path, { data: { value: '2' }, metadata: { labels: WEB } });
    await east.api.delete(path);
    await expectOn(east, path, { data: { value: '2' } });

    await scene.api.delete(`${POLICIES}/web`);
    await expectGoneFrom(east, path);
    await eventually(async () => expect(await scene.works()).toEqual([]));
  });

  test('a CRD and its object arrive together and as written, and a restart writes nothing', async () => {
    const { widgets } = await createWidgetCrd();
    await scene.api.create(scene.path('secrets'), { metadata: meta('s'), stringData: { key: 'value' } });
    await scene.api.create(scene.path('services'), {
      metadata: meta('svc'),
      spec: { ports: [{ port: 80 }], selector: WEB },
    });
    await scene.api.create(inGroup('apps/v1', 'deployments'), {
      metadata: meta('d'),
      spec: { selector: { matchLabels: WEB }, template: { metadata: { labels: WEB }, spec: podSpec } },
    });
    const { proxy, controller } = await deliver([
      'customresourcedefinitions',
      'widgets',
      'secrets',
      'services',
      'deployments',
    ]);
    await expectOn(east, `${widgets}/w`, { spec: { camelCase: '', none: {} } });
    expect((await east.api.raw('GET', `${widgets}/w`)).text).toContain('"big":9007199254740993');
    await passSentinel();
    await ready();

    await controller.stop();
    const before = proxy.requests.length;
    await scene.start();
    await passSentinel();
    expect(
      proxy.requests.slice(before).filter(({ isWrite, url }) => isWrite && !url.includes(`sentinel-${sentinels}`)),
    ).toEqual([]);
  });

  test('what changed on the member while Bindery was down is repaired', async () => {
    await Promise.all(['edited', 'deleted'].map((name) => scene.configMap(name, WEB)));
    const { controller } = await deliver();
    await ready();
    await controller.stop();
    await east.api.patch(configMap('edited'), { data: { value: 'drift' } });
    await east.api.delete(configMap('deleted'));
    await scene.start();
    for (const name of ['edited', 'deleted']) await expectOn(east, configMap(name), { data: { value: '1' } });
  });

  test('a dead member delays no other, and catches up alone', async () => {
    await addMember(scene, 'west', west);
    await scene.configMap('a', WEB);
    await scene.configMap('b', WEB);
    const { proxy } = await deliver();
    await ready();
    const outage = proxy.refuse();
    await scene.api.patch(configMap('a'), { data: { value: '2' } });
    await scene.api.delete(configMap('b'));
    await expectOn(west, configMap('a'), { data: { value: '2' } });
    await expectGoneFrom(west, configMap('b'));
    await expectOn(hub, `${CLUSTERS}/east`, condition('ManagedClusterConditionAvailable', { status: 'False' }));
    await scene.expectCondition('web', {
      type: 'Ready',
      reason: 'ApplyFailed',
      message: expect.stringMatching(/^Cluster east: /),
    });
    outage.remove();
    await expectOn(east, configMap('a'), { data: { value: '2' } });
    await expectGoneFrom(east, configMap('b'));
    await ready();
  });

  test('a rejected object blocks no other, and is named with its cluster but not its data', async () => {
    await east.api.create(NAMESPACES, { metadata: { name: scene.namespace } });
    await east.api.create(scene.path('secrets'), {
      metadata: { name: 'frozen' },
      immutable: true,
      stringData: { key: 'theirs' },
    });
    await scene.api.create(scene.path('secrets'), { metadata: meta('frozen'), stringData: { key: 'hunter2' } });
    await scene.configMap('fine', WEB);
    await deliver(['secrets']);
    await expectOn(east, configMap('fine'));
    const message = expect.stringMatching(/^Cluster east: cannot apply secrets scene-\d+\/frozen: .*Invalid.*data/);
    const policy = await scene.expectCondition('web', { type: 'Ready', status: 'False', message });
    expect(policy.status.errors).toEqual([message]);
    const shown = JSON.stringify([policy, scene.logs, (await scene.works()).map(({ status }) => status)]);
    for (const secret of ['hunter2', btoa('hunter2')]) expect(shown).not.toContain(secret);
    await east.api.delete(scene.path('secrets', 'frozen'));
    await ready();
  });
});
