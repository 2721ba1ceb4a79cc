import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { KubeClient } from '../../../src/kube/client.js';
import { importObjects } from '../../../src/tools/backup/import.js';
import { bodyOf } from '../../../src/tools/backup/rules.js';
import { packagePath } from '../../../src/util/package-root.js';
import { Fleet, ring, strategyOf, V1, V2 } from '../../stages/rollout/fleet.js';
import type { Json } from '../../support/api.js';
import { POLICIES } from '../../support/scene.js';
import { useCluster } from '../../support/servers.js';

const BINDERY = '/apis/bindery.dev/v1alpha1';
const hub = useCluster();

test("an imported rollout keeps its place under the policy's new UID, and its Approval cannot be changed", async () => {
  const client = await KubeClient.connect({ path: hub.kubeconfig });
  onTestFinished(() => client.close());
  const example = readFileSync(packagePath('k8s', 'examples', 'rollouts', 'careful.yaml'), 'utf8');
  const [strategy, policy] = parseAllDocuments(example).map((document) => document.toJS());
  const fleet = new Fleet(strategyOf({ stages: [{ ...ring('canary'), soak: '1h' }] }), ['canary1', 'prod1'], V1);
  const rollout = fleet.edit(V2).wait(1_234).report('Healthy', 'canary1').state;
  const ownerReferences = [{ apiVersion: policy.apiVersion, kind: policy.kind, name: 'web', uid: 'old' }];
  const own = (kind: string, metadata: Json, spec: Json) => ({ apiVersion: strategy.apiVersion, kind, metadata, spec });
  const objects = [
    own('Approval', { name: 'yes' }, { policy: 'web', revision: V2, stage: 'production' }),
    own('PolicyState', { name: 'web', ownerReferences }, { policyUid: 'old', decision: 1, rollout }),
    policy,
    strategy,
  ];

  expect(await importObjects(client, objects)).toMatchObject({ counts: { created: 4 }, warnings: [], failures: [] });
  const { uid, resourceVersion } = (await hub.api.get(`${POLICIES}/web`)).metadata;
  expect((await hub.api.get(`${BINDERY}/policystates/web`)).spec).toEqual({ policyUid: uid, decision: 1, rollout });
  expect((await hub.api.get(`${BINDERY}/rolloutstrategies/careful`)).spec).toEqual(strategy.spec);
  const approval = await hub.api.get(`${BINDERY}/approvals/yes`);
  expect(Number(approval.metadata.resourceVersion)).toBeGreaterThan(Number(resourceVersion));
  expect(await importObjects(client, objects)).toMatchObject({ counts: { present: 4 }, warnings: [], failures: [] });

  const change = hub.api.patch(`${BINDERY}/approvals/yes`, { spec: { revision: V1 } });
  await expect(change).rejects.toMatchObject({ status: 422 });
});

test.each<[Json, boolean | undefined]>([
  [{ phase: 'RolledBack' }, true],
  [{ phase: 'RollingBack' }, true],
  [{ phase: 'Halted' }, true],
  [{ phase: 'Complete', pinned: true }, true],
  [{ phase: 'Complete' }, undefined],
])("a rollout is imported paused if it keeps the hub's content from the clusters: %j", (rollout, paused) => {
  const owner = { apiVersion: 'control.kubestellar.io/v1alpha1', kind: 'BindingPolicy', name: 'web', uid: 'old' };
  const metadata = { name: 'web', ownerReferences: [owner] };
  const saved: Json = {
    apiVersion: 'bindery.dev/v1alpha1',
    kind: 'PolicyState',
    metadata,
    spec: { policyUid: 'old', rollout },
  };
  expect((bodyOf(saved, [{ ...owner, uid: 'new' }]) as Json).spec).toEqual({
    policyUid: 'new',
    rollout: { ...rollout, paused },
  });
});
