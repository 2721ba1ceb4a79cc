import { describe, expect, test } from 'vitest';
import { policyShard } from '../../../../src/model/shard.js';
import { eventually, until, type Json } from '../../../support/api.js';
import { SHARD_LABEL } from '../../../support/replica-pair.js';
import { POLICIES, workPath } from '../../../support/scene.js';
import { reportApplied } from '../../../support/works.js';
import { condition, podTemplate, rolledOut, useStatus } from '../../status/return-support.js';
import { all, expectHealth, record, replicas, scene } from './setting.js';

describe('a pull member', () => {
  const status = useStatus(scene);

  test("is Unknown without its add-on, and an old status never passes for an edit's, even one made during a restart", async () => {
    await scene.cluster('edge');
    const path = await status.deployment('web');
    await scene.api.create(scene.path('services'), { metadata: { name: 'web' }, spec: { ports: [{ port: 80 }] } });
    await scene.policy('web', all('deployments', 'services'));
    const controller = await scene.start();
    await expectHealth('web', 'Progressing', 'Cluster edge: the latest content is not applied yet');
    await status.agentApplies('edge', 'one');
    await expectHealth(
      'web',
      'NoWorkStatus',
      "web: no WorkStatus reports on it; a pull member needs KubeStellar's status add-on",
    );
    await status.addOn('edge', 'web', rolledOut(1));
    await expectHealth('web', 'Healthy');

    await controller.stop();
    await scene.api.patch(path, { spec: { template: podTemplate('two') } });
    const proxy = await scene.proxy();
    const listing = proxy.hold(({ path }) => path.endsWith('/workstatuses'));
    const starting = scene.start({ wds: proxy.kubeconfig });
    await until(() => proxy.requests.some(({ isWrite, path }) => isWrite && path.endsWith('/bindings/web')));
    listing.remove();
    await starting;
    await status.agentApplies('edge', 'two');
    await expectHealth('web', 'Progressing', 'web: it is not healthy yet');

    const whilePodsStart = await record('web');
    await status.addOn('edge', 'web', { observedGeneration: 2, replicas: 2, updatedReplicas: 1 });
    expect(await whilePodsStart()).toEqual({ works: [], policies: [] });
    const stuck = condition('Progressing', 'False', { reason: 'ProgressDeadlineExceeded' });
    await status.addOn('edge', 'web', { observedGeneration: 2, conditions: [stuck] });
    await expectHealth('web', 'Failed', 'ProgressDeadlineExceeded');
    const whileFailed = await record('web');
    await status.addOn('edge', 'web', { observedGeneration: 2, conditions: [stuck, condition('ReplicaFailure')] });
    await scene.api.patch(workPath((await scene.works('edge'))[0]), { metadata: { annotations: { a: 'b' } } });
    await scene.api.patch(`${POLICIES}/web`, { metadata: { annotations: { a: 'b' } } });
    expect((await whileFailed()).policies).toHaveLength(1);
    await status.addOn('edge', 'web', rolledOut(2));
    await expectHealth('web', 'Healthy');
  });

  test("a WorkStatus that has one policy's shard reaches another replica's policy too", async () => {
    await scene.cluster('edge');
    await status.deployment('web');
    const [first, second] = (await replicas.pair()).map((replica) => replica.name('web')) as [string, string];
    await scene.policy(first, all('deployments'));
    await status.agentApplies('edge', 'one');
    await status.addOn('edge', 'web', rolledOut(1), { [SHARD_LABEL]: String(policyShard(first)) });
    await expectHealth(first, 'Healthy');
    await scene.policy(second, all('deployments'));
    await eventually(async () => {
      const works = await scene.works('edge');
      expect(works).toHaveLength(2);
      await Promise.all(works.map((work: Json) => reportApplied(scene, work)));
    });
    await expectHealth(second, 'Healthy');
  });
});
