import { describe, expect, test } from 'vitest';
import { eventually, until } from '../../../support/api.js';
import { expectWeb, stageWeb, WEB } from '../../../support/mailbox-history.js';
import { BINDINGS, CLUSTERS, POLICIES } from '../../../support/scene.js';
import {
  bindingOf,
  deleteCrd,
  deliverAndStop,
  expectHeld,
  expectNoStoredHold,
  hub,
  release,
  restore,
  scene,
  untilHolding,
} from './setting.js';

const CLUSTER_CRD = 'managedclusters.cluster.open-cluster-management.io';

describe("deleting one of the hub's own CRDs", () => {
  test('ManagedCluster: the mailbox stays, through a restart too, until the cluster is back', async () => {
    await stageWeb(scene, ['a']);
    const first = await scene.start();
    await expectWeb(scene, ['a']);
    await deleteCrd(CLUSTER_CRD);
    await expectHeld(`CRD ${CLUSTER_CRD} was deleted`);
    await first.stop();
    await untilHolding(await scene.start());
    await scene.expectMailbox('east', ['a']);

    await scene.cluster('east');
    await expectNoStoredHold();
    await hub.api.delete(`${CLUSTERS}/east`);
    await scene.expectMailbox('east', []);
  });

  test('ManagedCluster, while Bindery is down: the CRD that it installs again proves nothing', async () => {
    await stageWeb(scene, ['a']);
    const first = await scene.start();
    await expectWeb(scene, ['a']);
    await first.stop();
    // Kubernetes keeps times to the second.
    const [work] = await scene.works();
    await until(() => Date.now() >= Date.parse(work.metadata.creationTimestamp) + 1_000);
    await deleteCrd(CLUSTER_CRD);
    await scene.start();
    const token = await expectHeld(`CRD ${CLUSTER_CRD} was deleted`);
    await scene.expectMailbox('east', ['a']);
    await release(token);
    await scene.expectMailbox('east', []);
  });

  test('ManagedCluster, while a policy is suspended: resuming it removes nothing', async () => {
    const suspend = (value: string | null) =>
      hub.api.patch(`${POLICIES}/web`, { metadata: { annotations: { 'bindery.dev/suspend': value } } });
    await deliverAndStop(['a']);
    await suspend('true');
    const [work] = await scene.works();
    await until(() => Date.now() >= Date.parse(work.metadata.creationTimestamp) + 1_000);
    await deleteCrd(CLUSTER_CRD);
    await scene.start();
    const token = await expectHeld(`CRD ${CLUSTER_CRD} was deleted`);
    await suspend(null);
    await scene.expectCondition('web', { type: 'Synced', message: expect.stringContaining('Removals are held') });
    await scene.expectMailbox('east', ['a']);
    await release(token);
    await scene.expectMailbox('east', []);
  });

  test.each([
    ['bindingpolicies', POLICIES, () => scene.policy('web', [scene.clause(WEB)])],
    ['bindings', BINDINGS, () => scene.binding('web', bindingOf('a'))],
  ])('%s: the CRD finishes, and the mailbox stays until its objects are back', async (resource, path, create) => {
    await scene.cluster('east');
    await restore(['a']);
    await create();
    const first = await scene.start();
    const [work] = await scene.expectMailbox('east', ['a']);
    await until(async () => (await hub.api.get(`${path}/web`)).metadata.finalizers !== undefined);
    await deleteCrd(`${resource}.control.kubestellar.io`);
    await untilHolding(first);
    await first.stop();
    await untilHolding(await scene.start());
    await create();
    await expectNoStoredHold();
    await eventually(async () => expect(await scene.works()).toMatchObject([{ metadata: { uid: work.metadata.uid } }]));
    await scene.expectMailbox('east', ['a']);
  });
});
