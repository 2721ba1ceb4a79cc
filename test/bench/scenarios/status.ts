import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { eventually, until } from '../../support/api.js';
import {
  createDeployment,
  DEPLOYMENT,
  deploymentsIn,
  reportsIn,
  rolledOut,
  SELECTS_DEPLOYMENTS,
} from '../deployment.js';
import { assertSameSize, Floor, GROUP, storeCopy } from '../floor.js';
import { CLUSTER, Hub, type Reachable } from '../hub.js';
import { Observer } from '../observer.js';
import { ratioRow } from '../report.js';
import { interleave, type Scenario } from '../scenario.js';
import { QUIET_MS } from '../workload.js';

const [OURS, BARE] = ['bench', 'floor'];
const BARE_REPORTS = reportsIn(CLUSTER, GROUP);

export const status: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'hub', async (hub) => {
    const member = await hub.addMember(sandbox);
    await createDeployment(hub.api, OURS);
    await hub.createPolicy(OURS, OURS, { ...SELECTS_DEPLOYMENTS, wantSingletonReportedState: true });
    const product = await side(hub, member, OURS, reportsIn(CLUSTER));
    await product.change();

    await Promise.all([hub, member].map(({ api }) => createDeployment(api, BARE)));
    const relay = await side(hub, member, BARE, BARE_REPORTS);
    return new Floor(hub, 'status-relay.js', () => relaySettings(hub, member)).running(async () => {
      await relay.change();
      const [ours, bare] = await interleave(options, product.change, relay.change);
      const reports = await Promise.all([product.verify(), relay.verify()]);
      assertSameSize('WorkStatus', reports);
      return [ratioRow("Member's status to hub object, against the relay", ours, bare, '≤', 2)];
    });
  });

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
async function side(hub: Hub, member: Reachable, namespace: string, reports: string) {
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
