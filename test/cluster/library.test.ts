import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import * as library from '../../index.js';
import { until } from '../support/api.js';
import { POLICIES, Scene } from '../support/scene.js';
import { useCluster } from '../support/servers.js';

const hub = useCluster();
const CONFIG_MAPS = { group: '', resource: 'configmaps' };

test('the package exports two things', () => {
  expect(Object.keys(library).sort()).toEqual(['BindingPolicyResolver', 'Controller']);
});

test('a controller installs its CRDs, starts, shows copies of its caches and stops', async ({ onTestFinished }) => {
  const scene = new Scene(hub, hub);
  await scene.open();
  onTestFinished(() => scene.close());
  const controller = await scene.create({ its: { path: hub.kubeconfig } });
  const { cache } = controller;
  expect(await hub.api.find(POLICIES)).toBeUndefined();
  await controller.ensureCrds();
  await Promise.all([scene.cluster('east'), scene.configMap('a', { app: 'web' }), scene.policy('p', [scene.clause()])]);
  expect(cache.types()).toEqual([]);

  await Promise.all([controller.start(), controller.start()]);
  await until(() => cache.list(CONFIG_MAPS) && cache.clusters().length > 0);
  expect(cache.types()).toContainEqual(CONFIG_MAPS);
  expect(cache.list({ group: '', resource: 'secrets' })).toBeUndefined();
  expect(cache.clusters()).toMatchObject([{ name: 'east' }]);
  cache.get(CONFIG_MAPS, 'a', scene.namespace)!.labels.app = 'changed';
  expect(cache.get(CONFIG_MAPS, 'a', scene.namespace)?.labels).toEqual({ app: 'web' });
  await scene.expectMailbox('east', ['a']);

  await Promise.all([controller.stop(), controller.stop()]);
  expect(cache.types()).toEqual([]);
  expect(await scene.manifests('east')).toHaveLength(1);
});

test('a program ends by itself after stop, however far start had got', async () => {
  const program = `
    import { Controller } from ${JSON.stringify(new URL('../../index.ts', import.meta.url).href)};
    for (const waits of [false, true]) {
      const controller = await Controller.create({ wds: process.argv[1] });
      const started = controller.start();
      if (waits) await started;
      await controller.stop();
      await started;
    }
    setImmediate(() => console.log(process.getActiveResourcesInfo().includes('Timeout') ? 'timers left' : 'stopped'));`;
  const flags = ['--import=tsx', '--input-type=module', '--eval', program, hub.kubeconfig];
  expect((await promisify(execFile)(process.execPath, flags, { timeout: 100_000 })).stdout).toBe('stopped\n');
});
