import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { until, type Json } from '../../support/api.js';
import { auditWrites, noWritesRow, SETTLE_MS } from '../audit.js';
import { createDeployment, DEPLOYMENT, deploymentsIn, rolledOut, SELECTS_DEPLOYMENTS } from '../deployment.js';
import { Hub, POLICIES, type Reachable } from '../hub.js';
import { Observer } from '../observer.js';
import { ratioRow } from '../report.js';
import { besideStatusRelay } from '../returned-status.js';
import { interleave, repeat, type Scenario } from '../scenario.js';
import { QUIET_MS } from '../workload.js';

const NAME = 'judged';

export const health: Scenario = (sandbox, options) => {
  const { flags, writesDuring } = auditWrites(sandbox.dir);
  const measure = async (hub: Hub) => {
    const member = await hub.addMember(sandbox);
    const { report, become } = await judgedDeployment(hub, member);
    const [ours, bare] = await besideStatusRelay(hub, member, (_product, relay) =>
      interleave(options, () => become(2).then(() => become(3)), relay.change),
    );
    const writesWhile = async (change: () => Promise<unknown>) => {
      await delay(SETTLE_MS);
      return writesDuring(() => repeat(options.samples, () => change().then(() => delay(QUIET_MS))).then(settle));
    };
    const whileHealthy = await writesWhile(() => report(3));
    await become(2);
    let turn = 0;
    const whileProgressing = await writesWhile(() => report(1 + (turn++ % 2)));
    return [
      ratioRow("A member's Deployment turns healthy, to the policy's condition, against the relay", ours, bare, '≤', 2),
      noWritesRow('Writes for statuses that change no health', [...whileHealthy, ...whileProgressing]),
    ];
  };
  return Hub.run(sandbox, 'hub', measure, flags);
};

const settle = () => delay(SETTLE_MS);

/** A Deployment of three Pods, in a policy that asks for no status. */
async function judgedDeployment(hub: Hub, member: Reachable) {
  await createDeployment(hub.api, NAME);
  const policy = await Observer.start(hub, `${POLICIES}?fieldSelector=metadata.name%3D${NAME}`);
  await hub.createPolicy(NAME, NAME, SELECTS_DEPLOYMENTS);
  const path = `${deploymentsIn(NAME)}/${DEPLOYMENT}`;
  const { metadata } = await until(() => member.api.find(path));

  const report = (ready: number) => {
    const status = { ...rolledOut(metadata.generation, randomUUID()), readyReplicas: ready, availableReplicas: ready };
    return member.api.patch(`${path}/status`, { status });
  };

  /** The time until the condition follows this many ready Pods. */
  async function become(ready: number): Promise<number> {
    const follows = ({ status }: Json) =>
      status?.conditions?.some(({ type, status }: Json) => type === 'Healthy' && (status === 'True') === (ready === 3));
    await policy.quietFor(QUIET_MS);
    const followed = policy.next('"Healthy"', follows);
    const startedAt = performance.now();
    const [{ at }] = await Promise.all([followed, report(ready)]);
    await policy.quietFor(QUIET_MS);
    return at - startedAt;
  }

  await become(3);
  return { report, become };
}
