import { describe, expect, test } from 'vitest';
import type { ControllerOptions } from '../../../../cluster/controller.js';
import { eventually, until } from '../../../support/api.js';
import { addMember, expectGoneFrom, expectOn } from '../../../support/members.js';
import { REGISTRATIONS, useStage } from '../../addons/stage.js';
import { deleteCrd, deliverAndStop, expectHeld, hub, lose, member, names, release, scene } from './setting.js';

describe('a ManagedResource', () => {
  const collection = () => `/apis/resources.gardener.cloud/v1alpha1/namespaces/${scene.namespace}/managedresources`;
  const start = (options: ControllerOptions = {}) =>
    scene.start({ controllers: ['resources'], resources: { namespaces: [scene.namespace] }, ...options });
  const secretOf = (...all: string[]) => {
    const manifests = all.map((name) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name, namespace: scene.namespace },
    }));
    return {
      metadata: { name: 'app' },
      stringData: { objects: manifests.map((each) => JSON.stringify(each)).join('\n---\n') },
    };
  };

  async function manage(...all: string[]) {
    await hub.api.create(scene.path('secrets'), secretOf(...all));
    const type = { apiVersion: 'resources.gardener.cloud/v1alpha1', kind: 'ManagedResource' };
    await hub.api.create(collection(), { ...type, metadata: { name: 'app' }, spec: { secretRefs: [{ name: 'app' }] } });
    for (const name of all) await expectOn(hub, scene.path('configmaps', name));
  }

  test("obeys another process's hold, which its own watch has not shown", async () => {
    const lost = names('lost', 51);
    await deliverAndStop(lost);
    const proxy = await scene.proxy();
    await start({ wds: proxy.kubeconfig });
    await manage('kept', 'pruned');
    const late = proxy.pauseWatches(({ path }) => path === '/api/v1/namespaces');
    await lose(lost);
    await scene.start();
    const token = await expectHeld('51 objects');
    await hub.api.patch(scene.path('secrets', 'app'), secretOf('kept'));
    await eventually(async () =>
      expect(JSON.stringify((await hub.api.get(`${collection()}/app`)).status)).toContain(token),
    );
    await expectOn(hub, scene.path('configmaps', 'pruned'));
    late.remove();
    await release(token);
    await expectGoneFrom(hub, scene.path('configmaps', 'pruned'));
    // Nobody serves this namespace later, so its finalizer would keep the CRD from being deleted.
    await hub.api.delete(`${collection()}/app`);
    await expectGoneFrom(hub, `${collection()}/app`);
  });

  test('that is deleted along with its CRD leaves its objects', async () => {
    await start();
    await manage('kept');
    await deleteCrd('managedresources.resources.gardener.cloud');
    expect(await hub.api.find(scene.path('configmaps', 'kept'))).toBeDefined();
  });
});

describe('an add-on', () => {
  const stage = useStage(scene);

  test('stays when the CRD of its registration is deleted, and goes when the registration itself is', async () => {
    await addMember(scene, 'east', member);
    await stage.chart();
    await stage.register([], { policy: 'Always' });
    const first = await stage.start();
    await stage.expectHealthy();
    const [work] = await stage.works();
    // Kubernetes keeps times to the second.
    await until(() => Date.now() >= Date.parse(work.metadata.creationTimestamp) + 1_000);
    await deleteCrd('controllerregistrations.core.gardener.cloud');
    await first.stop();
    await stage.start();
    await stage.expectStays(/CRD controllerregistrations\S+ was deleted/);
    expect(await member.api.find(stage.marker)).toBeDefined();

    await stage.register([], { policy: 'Always' });
    await stage.expectCondition('Required', { status: 'True' });
    await until(async () => (await hub.api.get(`${REGISTRATIONS}/${stage.name}`)).metadata.finalizers);
    await hub.api.delete(`${REGISTRATIONS}/${stage.name}`);
    await expectGoneFrom(member, stage.marker);
  });
});
