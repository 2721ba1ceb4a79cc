import { describe, expect, test } from 'vitest';
import { eventually, until, type Json } from '../../../support/api.js';
import { expectGoneFrom, expectOn } from '../../../support/members.js';
import { CLUSTERS, NAMESPACES, POLICIES } from '../../../support/scene.js';
import { configMap, deliver, east, hub, inGroup, meta, mine, ready, relabel, scene, WEB } from './setting.js';

const MARKS: Record<string, Json> = {
  helm: { annotations: { 'helm.sh/resource-policy': 'keep' } },
  gardener: { annotations: { 'resources.gardener.cloud/keep-object': 'true' } },
  argo: { annotations: { 'argocd.argoproj.io/sync-options': 'ServerSideApply=true, Prune=false' } },
  flux: { labels: { ...WEB, 'kustomize.toolkit.fluxcd.io/prune': 'disabled' } },
};

const namespace = () => `${NAMESPACES}/${scene.namespace}`;
const claim = (name: string) => scene.path('persistentvolumeclaims', name);
const expectNoWorks = () => eventually(async () => expect(await scene.works()).toEqual([]));

async function expectAlive(...paths: string[]) {
  for (const path of paths) expect((await east.api.get(path)).metadata.deletionTimestamp, path).toBeUndefined();
}

async function createClaim(name: string) {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  await scene.api.create(scene.path('persistentvolumeclaims'), { metadata: meta(name), spec });
}

describe('what a direct member keeps', () => {
  test('an object with a keep mark, wherever and whenever it was set, and its Namespace', async () => {
    await relabel(namespace(), mine());
    for (const [name, marks] of Object.entries(MARKS)) {
      await scene.api.create(scene.path('configmaps'), { metadata: { name, labels: WEB, ...marks } });
    }
    for (const name of ['plain', 'late', 'there']) await scene.configMap(name, WEB);
    await deliver(['namespaces']);
    await expectOn(east, configMap('there'));
    await ready();
    await east.api.patch(configMap('there'), { metadata: MARKS.helm });
    await scene.api.patch(configMap('late'), { metadata: { ...MARKS.helm, labels: { app: null } } });
    await scene.api.delete(configMap('helm'));
    await scene.expectMailbox('east', [scene.namespace, 'gardener', 'argo', 'flux', 'plain', 'there']);
    await scene.api.delete(`${POLICIES}/web`);
    await expectNoWorks();
    await expectAlive(namespace(), ...[...Object.keys(MARKS), 'late', 'there'].map(configMap));
    await expectGoneFrom(east, configMap('plain'));
  });

  test('a claim under keep-data=true, even if the same edit deselects it, and no claim without', async () => {
    await Promise.all(['unguarded', 'at-once', 'later'].map(createClaim));
    await deliver(['persistentvolumeclaims']);
    await expectOn(east, claim('unguarded'));
    await ready();
    await relabel(claim('unguarded'), { scene: null });
    await expectOn(east, claim('unguarded'), { metadata: { deletionTimestamp: expect.any(String) } });

    const downsync = [{ resources: ['persistentvolumeclaims'], namespaces: [scene.namespace], objectNames: ['later'] }];
    const metadata = { annotations: { 'bindery.dev/keep-data': 'true' } };
    await scene.api.patch(`${POLICIES}/web`, { metadata, spec: { downsync } });
    await scene.expectMailbox('east', ['later']);
    await scene.api.delete(`${POLICIES}/web`);
    await expectNoWorks();
    await expectAlive(claim('at-once'), claim('later'));
  });

  test('its claims when its ManagedCluster is deleted, and no work waits for an agent', async () => {
    await createClaim('disk');
    await deliver(['persistentvolumeclaims']);
    await expectOn(east, claim('disk'));
    await ready();
    await scene.api.delete(`${CLUSTERS}/east`);
    await expectGoneFrom(hub, `${CLUSTERS}/east`);
    await expectNoWorks();
    await expectAlive(claim('disk'));
  });

  test('no Namespace that holds only Leases and CA bundles', async () => {
    await relabel(namespace(), mine());
    await deliver(['namespaces']);
    await expectOn(east, namespace());
    await east.api.create(inGroup('coordination.k8s.io/v1', 'leases'), { metadata: { name: 'leader' } });
    for (const name of ['istio-ca-root-cert', 'openshift-service-ca.crt']) {
      await east.api.create(scene.path('configmaps'), { metadata: { name } });
    }
    await relabel(namespace(), { scene: null });
    await until(async () => (await east.api.find(namespace()))?.status.phase !== 'Active');
  });
});
