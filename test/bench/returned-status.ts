import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { eventually, until } from '../support/api.js';
import {
  createDeployment,
  DEPLOYMENT,
  deploymentsIn,
  reportsIn,
  rolledOut,
  SELECTS_DEPLOYMENTS,
} from './deployment.js';
import { Floor, GROUP, storeCopy } from './floor.js';
import { CLUSTER, type Hub, type Reachable } from './hub.js';
import { Observer } from './observer.js';
import { QUIET_MS } from './workload.js';

const [OURS, BARE] = ['bench', 'floor'];
const BARE_REPORTS = reportsIn(CLUSTER, GROUP);

type Side = Awaited<ReturnType<typeof returnedStatus>>;

/** Runs `use` with two Deployments. Bindery brings the status of one back to the hub, and the bare relay the other's. */
export async function besideStatusRelay<T>(
  hub: Hub,
  member: Reachable,
  use: (product: Side, relay: Side) => Promise<T>,
): Promise<T> {
  await createDeployment(hub.api, OURS);
  await hub.createPolicy(OURS, OURS, { ...SELECTS_DEPLOYMENTS, wantSingletonReportedState: true });
  const product = await returnedStatus(hub, member, OURS, reportsIn(CLUSTER));
  await product.change();

  await Promise.all([hub, member].map(({ api }) => createDeployment(api, BARE)));
  const relay = await returnedStatus(hub, member, BARE, BARE_REPORTS);
  return new Floor(hub, 'status-relay.js', () => relaySettings(hub, member)).running(async () => {
    await relay.change();
    return use(product, relay);
  });
}

async function relaySettings(hub: Hub, member: Reachable) {
  const [model] = await hub.api.list(reportsIn(CLUSTER));
  const endpoint = ({ server: { url, ca, token } }: Reachable) => ({ url, ca, token });
  return {
    hub: endpoint(hub),
    member: endpoint(member),
    deployments: deploymentsIn(BARE),
    name: DEPLOYMENT,
    reports: BARE_REPORTS,
    report: await storeCopy(hub, 'workstatuses.control.kubestellar.io', BARE_REPORTS, model),
  };
}

/** One Deployment whose status somebody brings back by way of `reports`. */
async function returnedStatus(hub: Hub, member: Reachable, namespace: string, reports: string) {
  const path = `${deploymentsIn(namespace)}/${DEPLOYMENT}`;
  const { metadata } = await until(() => member.api.find(path));
  const observer = await Observer.start(hub, `${deploymentsIn(namespace)}?fieldSelector=metadata.name%3D${DEPLOYMENT}`);

  async function change(): Promise<number> {
    const message = randomUUID();
    const status = rolledOut(metadata.generation, message);
    await observer.quietFor(QUIET_MS);
    const returned = observer.next(message);
    const startedAt = performance.now();
    const [{ object, at }] = await Promise.all([returned, member.api.patch(`${path}/status`, { status })]);
    assert.deepEqual(object.status.conditions, status.conditions);
    await observer.quietFor(QUIET_MS);
    return at - startedAt;
  }

  /** Gives the WorkStatus. */
  const verify = () =>
    eventually(async () => {
      const [onHub, onMember] = await Promise.all([hub.api.get(path), member.api.get(path)]);
      const stored = await hub.api.list(reports);
      assert.deepEqual(
        stored.map(({ status }) => status),
        [onMember.status],
      );
      assert.deepEqual(onHub.status, { ...onMember.status, observedGeneration: onHub.metadata.generation });
      return stored[0];
    });

  return { change, verify };
}
