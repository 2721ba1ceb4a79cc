import { describe, expect, test } from 'vitest';
import { until } from '../../../support/api.js';
import { expectGoneFrom, expectOn } from '../../../support/members.js';
import { CLUSTERS, NAMESPACES } from '../../../support/scene.js';
import {
  bindery,
  configMap,
  deliver,
  east,
  expectNoRecords,
  hub,
  join,
  leave,
  name,
  said,
  scene,
  via,
  WEB,
} from './setting.js';

describe('leave', () => {
  test.each(['running', 'stopped'])(
    'with the controller %s, workloads stay and a rejoin adopts them',
    async (state) => {
      const proxy = await scene.proxy(east);
      await join({ cluster: via(proxy) });
      const { controller, page } = await deliver();
      if (state === 'stopped') await controller.stop();
      expect(await leave()).toEqual([]);
      await expectNoRecords();
      if (state === 'stopped') expect(await hub.api.find(`${NAMESPACES}/${name()}`)).toBeUndefined();
      expect(await leave()).toEqual([]);
      expect(said.at(-1)).toMatch(/is not a member/);
      expect(await east.api.get(configMap('page'))).toEqual(page);

      await join({ cluster: via(proxy) });
      await hub.api.patch(configMap('page'), { data: { value: '2' } });
      if (state === 'stopped') await scene.start();
      await expectOn(east, configMap('page'), { metadata: { uid: page.metadata.uid }, data: { value: '2' } });
      await hub.api.delete(configMap('page'));
      await expectGoneFrom(east, configMap('page'));
    },
  );

  test('a controller that hears of the departure late removes nothing', async () => {
    const its = await scene.proxy(hub);
    await join();
    await scene.configMap('page', WEB);
    await scene.policy('web', [scene.clause(WEB)]);
    await scene.start({ wds: its.kubeconfig });
    await scene.expectCondition('web', { type: 'Ready', status: 'True' });
    const page = await east.api.get(configMap('page'));
    const deaf = its.pauseWatches(({ path }) => path === CLUSTERS);
    const stuck = its.hold(({ method, path }) => method === 'POST' && path.endsWith('/manifestworks'));
    await leave();
    stuck.remove();
    await until(() => stuck.hits.every(({ status }) => status));
    deaf.remove();
    await scene.expectBinding('web', ['page'], []);
    await join();
    await hub.api.patch(configMap('page'), { data: { value: '2' } });
    await expectOn(east, configMap('page'), { metadata: { uid: page.metadata.uid }, data: { value: '2' } });
  });

  test("--delete-workloads deletes what Bindery made, and keeps a mailbox that holds another's object", async () => {
    await join();
    await deliver();
    await east.api.create(scene.path('configmaps'), { metadata: { name: 'theirs' } });
    await hub.api.create(`${NAMESPACES}/${name()}/configmaps`, { metadata: { name: 'notes' } });
    expect(await leave({ deleteWorkloads: true })).toEqual([]);
    expect((await east.api.list(scene.path('configmaps'))).map(({ metadata }) => metadata.name)).toEqual(['theirs']);
    await expectNoRecords();
    expect(said).toContain(`Kept namespace ${name()}: it holds ConfigMap ${name()}/notes.`);
    expect((await hub.api.get(`${NAMESPACES}/${name()}`)).metadata.deletionTimestamp).toBeUndefined();
  });

  test('--delete-workloads with no controller stops and forgets nothing, and ends once there is one', async () => {
    await join();
    await (await deliver()).controller.stop();
    const works = await scene.works(name());
    await expect(leave({ deleteWorkloads: true, timeoutMs: 0 })).rejects.toThrow(/no controller has deleted .*\/page/);
    expect(await scene.works(name())).toEqual(works);
    await scene.start();
    expect(await leave({ deleteWorkloads: true })).toEqual([]);
    expect(await east.api.find(configMap('page'))).toBeUndefined();
  });

  test.each([
    ['refuse', ['--delete-workloads', '--timeout=100ms'], 1],
    ['blackhole', [], 0],
  ] as const)('on a member that is gone (%s), leave %j ends and names what is left', async (fault, flags, code) => {
    const proxy = await scene.proxy(east);
    await join({ cluster: via(proxy) });
    await deliver();
    proxy[fault]();
    const result = await bindery('leave', name(), ...flags);
    expect(result.code).toBe(code);
    expect(result.stdout).toContain(`ConfigMap ${scene.namespace}/page`);
    expect(result.stdout).toContain('Left on the cluster: ServiceAccount');
    await expectNoRecords();
  });
});
