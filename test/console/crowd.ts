import pLimit from 'p-limit';
import { Controller } from '../../cluster/controller.js';
import { Scene } from '../support/scene.js';
import type { TestCluster } from '../support/servers.js';

export const numbered = (prefix: string, length: number) =>
  Array.from({ length }, (_, index) => `${prefix}-${String(index).padStart(3, '0')}`);

/** A replica on a hub where 1,000 policies each select 100 clusters. `policy-777` has an error. */
export async function startCrowd(hub: TestCluster) {
  const scene = new Scene(hub, hub);
  const proxy = await scene.proxy();
  const controller = await Controller.create({ wds: proxy.kubeconfig, controllers: ['binding'] });
  await controller.ensureCrds();
  const limit = pLimit(16);
  const broken = { clusterSelectors: [{}, { matchLabels: { 'not a key': '' } }] };
  await limit.map(numbered('cluster', 100), (name) => scene.cluster(name));
  await limit.map(numbered('policy', 1_000), (name) => scene.policy(name, [], name === 'policy-777' ? broken : {}));
  // The grid needs only the caches, and thousands of writes would only make this slow.
  proxy.hold(({ isWrite }) => isWrite);
  await controller.start();
  const stop = async () => {
    await controller.stop();
    await proxy.close();
  };
  return { controller, stop };
}
