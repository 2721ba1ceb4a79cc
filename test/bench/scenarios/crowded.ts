import assert from 'node:assert/strict';
import { auditWrites } from '../audit.js';
import type { Contender } from '../contender.js';
import { Estate, policyName } from '../estate.js';
import { Floor } from '../floor.js';
import { Hub, POLICIES } from '../hub.js';
import { KubeStellar } from '../peers/kubestellar.js';
import { ratioRow, speedUpRow, zeroRow, type Finding } from '../report.js';
import { repeat, type Options, type Scenario } from '../scenario.js';
import { costsOf, inTurn, timesOf } from '../turns.js';
import { metered, rested, type Run } from '../usage.js';

const SHAPE = { policies: 1000, objectsEach: 1, clusters: 10, clustersEach: 1, bytes: 10_240 };
const [OBJECTS, SELECTED] = [50_000, 100];
const SENTINEL = SHAPE.policies - 1;
const COLD = 'Cold start, 50,000 objects and 1,000 policies';
const NEW = 'A new policy over 50,000 objects';

type WritesDuring = ReturnType<typeof auditWrites>['writesDuring'];

/** A hub with 50,000 ConfigMaps of 10 KiB: controllers start on it, and then get new policies. */
export const crowded: Scenario = (sandbox, options) => {
  const { flags, writesDuring } = auditWrites(sandbox.dir);
  const measure = async (hub: Hub) => {
    const estate = await Estate.create(hub, SHAPE);
    // Its transport controller lists every work for each Binding, which would add many minutes to its start.
    const manager = options.kubestellarManager
      ? new KubeStellar(hub, { manager: options.kubestellarManager })
      : undefined;
    // So that neither meets anything new when it starts among the crowd.
    for (const who of [hub.bindery, manager, hub.bindery]) await who?.running(() => estate.settled(who));
    await estate.addObjects(SHAPE.policies, (OBJECTS - SHAPE.policies) / SELECTED, SELECTED);
    const cold = await coldStarts(hub, estate, manager, options, writesDuring);
    await estate.clear([...estate.policies].slice(1));
    return [...cold, ...(await newPolicies(hub, estate, KubeStellar.of(hub, options), options))];
  };
  return Hub.run(sandbox, 'hub', measure, flags);
};

async function coldStarts(
  hub: Hub,
  estate: Estate,
  peer: KubeStellar | undefined,
  { rounds }: Options,
  writesDuring: WritesDuring,
): Promise<Finding[]> {
  const writes = new Map<Contender, number[]>();
  /** One edit waits for it. It ends when that has arrived and the controller has gone through everything else. */
  const start = (who: Contender) =>
    estate
      .observing(async () => {
        const edit = await estate.sendEdit(SENTINEL, 0, who);
        let run!: Run;
        const logged = await writesDuring(async () => {
          run = await metered([hub.api], who, async () => {
            const startedAt = performance.now();
            await who.start();
            await Promise.all([edit.binding, edit.works]);
            return (await rested(who.processes, who.quietMs)) - startedAt;
          });
        });
        const others = logged.filter((line) => !line.includes(policyName(SENTINEL)));
        assert.ok(others.length < logged.length, 'The audit log misses writes.');
        writes.set(who, [...(writes.get(who) ?? []), others.length]);
        await estate.verify(who);
        return run;
      })
      .finally(() => who.stop());
  const lister = Floor.listing(hub, ['/api/v1/configmaps', POLICIES], OBJECTS + SHAPE.policies);
  const list = () =>
    metered([hub.api], lister, async () => {
      const startedAt = performance.now();
      await lister.start();
      return performance.now() - startedAt;
    }).finally(() => lister.stop());

  const pairs = await repeat(rounds, async () => [await list(), await start(hub.bindery)] as const);
  // Once, since it takes minutes.
  const theirs = peer && [await start(peer)];
  const [bare, ours] = [pairs.map(([run]) => run), pairs.map(([, run]) => run)];
  const peaks = (runs: Run[] | undefined) => runs?.map(({ peakMib }) => peakMib);
  const theirWrites = peer && String(writes.get(peer));
  return [
    ratioRow(`${COLD}, against a bare list`, timesOf(ours)!, timesOf(bare), '≤', 1.5),
    speedUpRow(`${COLD}, against KubeStellar`, timesOf(ours)!, timesOf(theirs), 1),
    ratioRow('Peak memory in that start, against KubeStellar', peaks(ours)!, peaks(theirs), '≤', 0.25, 'MiB'),
    {
      ...zeroRow('Writes in that start, beside KubeStellar', Math.max(...writes.get(hub.bindery)!)),
      baseline: theirWrites,
    },
    ...costsOf(COLD, [
      { who: hub.bindery.name, result: ours },
      { who: lister.name, result: bare },
      theirs && { who: peer.name, result: theirs },
    ]),
  ];
}

/** One policy is left, so the ConfigMaps are being watched. */
async function newPolicies(hub: Hub, estate: Estate, peer: KubeStellar | undefined, { rounds }: Options) {
  let next = SHAPE.policies;
  const workTimes = new Map<Contender, number[]>();
  const measure = async (who: Contender) => {
    const added: number[] = [];
    const add = async () => {
      const { bindingMs, workMs } = await estate.timedPolicy(next++);
      added.push(workMs);
      return bindingMs;
    };
    const runs = await repeat(1 + 2 * rounds, () => metered([hub.api], who, add));
    workTimes.set(who, added.slice(1));
    return runs.slice(1);
  };
  const turns = await inTurn(estate, [hub.bindery], measure);
  await estate.clear([...estate.policies].slice(1));
  turns.push(...(await inTurn(estate, [peer], measure)));
  const [ours, theirs] = turns.map((turn) => timesOf(turn?.result));
  return [
    speedUpRow(`${NEW} to Binding, against KubeStellar`, ours!, theirs, 20),
    speedUpRow(`${NEW} to works, against KubeStellar`, workTimes.get(hub.bindery)!, peer && workTimes.get(peer)),
    ...costsOf(NEW, turns),
  ];
}
