import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, until, type Json } from '../../support/api.js';
import { addMember, expectOn } from '../../support/members.js';
import type { FaultProxy } from '../../support/proxy.js';
import { CLUSTERS, NAMESPACES } from '../../support/scene.js';
import { east, hub, scene } from './setting.js';

const EAST = `${CLUSTERS}/east`;
const LEASES = '/apis/coordination.k8s.io/v1/namespaces/east/leases';
const LEASE = `${LEASES}/managed-cluster-lease`;
const AVAILABLE = 'ManagedClusterConditionAvailable';
const LONG_AGO = '2020-01-01T00:00:00.000000Z';

const statusWrites = (proxy: FaultProxy) =>
  proxy.requests.filter(({ isWrite, path, status }) => isWrite && path === `${EAST}/status` && status === 200);
const has = (like: Json) =>
  expectOn(hub, EAST, { status: { conditions: expect.arrayContaining([expect.objectContaining(like)]) } });

/** Writes a condition as OCM's hub controllers would. */
function setCondition(condition: Json) {
  return eventually(async () => {
    const { metadata, status } = await hub.api.get(EAST);
    const others = status.conditions.filter(({ type }: Json) => type !== condition.type);
    const conditions = [...others, { ...condition, lastTransitionTime: '2025-01-01T00:00:00Z' }];
    await hub.api.patch(`${EAST}/status`, {
      metadata: { resourceVersion: metadata.resourceVersion },
      status: { conditions },
    });
  });
}

describe("a direct member's ManagedCluster", () => {
  test("beside OCM's controllers keeps their acceptance, and has its Lease renewed", async () => {
    await addMember(scene, 'east', east);
    await hub.api.patch(EAST, { spec: { leaseDurationSeconds: 1 } });
    const proxy = await scene.proxy();
    await scene.start({ wds: proxy.kubeconfig });
    await has({ type: AVAILABLE, status: 'True' });
    const accepted = {
      type: 'HubAcceptedManagedCluster',
      status: 'True',
      reason: 'HubClusterAdminAccepted',
      message: 'Accepted by hub cluster admin',
    };
    await setCondition(accepted);
    await hub.api.raw('POST', NAMESPACES, JSON.stringify({ metadata: { name: 'east' } }));
    await hub.api.create(LEASES, { metadata: { name: 'managed-cluster-lease' }, spec: { renewTime: LONG_AGO } });
    onTestFinished(async () => void (await hub.api.delete(LEASE)));
    const renewals = new Set([LONG_AGO]);
    await until(async () => renewals.add((await hub.api.get(LEASE)).spec.renewTime).size > 2);
    await has(accepted);
    expect(statusWrites(proxy)).toHaveLength(1);

    // With no right to renew the Lease, a write of the condition would only be undone.
    const refusal = proxy.answer(({ path }) => path === LEASE, 403);
    await setCondition({ type: AVAILABLE, status: 'Unknown', reason: 'ManagedClusterLeaseUpdateStopped', message: '' });
    await until(() => refusal.hits.length > 3);
    expect(statusWrites(proxy)).toHaveLength(1);
    refusal.remove();
    await has({ type: AVAILABLE, status: 'True' });
  });

  test('is written once for an outage, however its wording changes and whoever owns it', async () => {
    const [proxy, member] = await Promise.all([scene.proxy(), scene.proxy(east)]);
    await addMember(scene, 'east', member);
    const resetting = member.refuse();
    const options = { wds: proxy.kubeconfig, readinessProbeIntervalMs: 100 };
    const controller = await scene.start(options);
    await has({ type: AVAILABLE, status: 'False' });
    const failWith = async (status: number) => {
      const rule = member.answer(() => true, status);
      resetting.remove();
      await until(() => rule.hits.length > 5);
      return rule;
    };
    const gateway = await failWith(502);
    await controller.stop();
    await scene.start(options);
    const server = member.answer(() => true, 503);
    gateway.remove();
    await until(() => server.hits.length > 5);
    expect(statusWrites(proxy)).toHaveLength(1);
    member.answer(() => true, 401);
    server.remove();
    await has({ type: AVAILABLE, message: expect.stringContaining('credentials were refused') });
  });
});
