import { expect, test } from 'vitest';
import { eventually } from '../support/api.js';
import { addMember, expectOn } from '../support/members.js';
import { POLICIES, useScene } from '../support/scene.js';
import { useClusters } from '../support/servers.js';

const { hub, east } = useClusters({ hub: {}, east: {} });
const scene = useScene(hub);
const MERGE = 'application/merge-patch+json';

test('a singleton status, a CombinedStatus and the rollup come back, and go with the policy', async () => {
  const deployments = `/apis/apps/v1/namespaces/${scene.namespace}/deployments`;
  const combined = `/apis/control.kubestellar.io/v1alpha1/namespaces/${scene.namespace}/combinedstatuses`;
  const web = `${deployments}/web`;
  const template = { metadata: { labels: { a: 'b' } }, spec: { containers: [{ name: 'c', image: 'one' }] } };
  await hub.api.create(deployments, {
    metadata: { name: 'web' },
    spec: { selector: { matchLabels: { a: 'b' } }, template },
  });
  await hub.api.raw('PATCH', web, JSON.stringify({ spec: { replicas: 2 } }), MERGE);
  await hub.api.create('/apis/control.kubestellar.io/v1alpha1/statuscollectors', {
    apiVersion: 'control.kubestellar.io/v1alpha1',
    kind: 'StatusCollector',
    metadata: { name: 'ready' },
    spec: { select: [{ name: 'ready', def: 'returned.status.readyReplicas' }], limit: 10 },
  });
  await addMember(scene, 'east', east);
  const wishes = { wantSingletonReportedState: true, statusCollectors: ['ready'] };
  await scene.policy('web', [{ resources: ['deployments'], namespaces: [scene.namespace], ...wishes }]);
  await scene.start();
  await expectOn(east, web);
  const status = { observedGeneration: 1, replicas: 2, readyReplicas: 2 };
  await east.api.raw('PATCH', `${web}/status`, JSON.stringify({ status }), MERGE);
  await expectOn(hub, web, {
    metadata: { labels: { 'kubestellar.io/executing-count': '1' } },
    status: { ...status, observedGeneration: 2 },
  });
  await eventually(async () => {
    expect(await hub.api.list(combined)).toMatchObject([{ results: [{ rows: [{ columns: [{ float: '2' }] }] }] }]);
  });
  await expectOn(hub, `${POLICIES}/web`, { status: { rollup: { upToDate: 1, pending: 0 } } });

  await hub.api.delete(`${POLICIES}/web`);
  await eventually(async () => {
    const { metadata, status } = await hub.api.get(web);
    expect([metadata.labels ?? {}, status]).toEqual([{}, {}]);
    expect(await hub.api.list(combined)).toEqual([]);
    expect(await hub.api.list('/apis/control.kubestellar.io/v1alpha1/workstatuses')).toEqual([]);
  });
});
