import assert from 'node:assert/strict';
import { eventually, type Json } from '../../support/api.js';
import { Bindery } from '../contender.js';
import { Estate } from '../estate.js';
import { Hub } from '../hub.js';
import { ratioRow } from '../report.js';
import { repeat, type Scenario } from '../scenario.js';
import { cpuMs, rested } from '../usage.js';

const SHAPE = { policies: 120, objectsEach: 1, clusters: 20, clustersEach: 20, bytes: 256 };
const IN_FLIGHT = 8;

export const replicas: Scenario = (sandbox, { rounds }) =>
  Hub.run(sandbox, 'hub', async (hub) => {
    const estate = await Estate.create(hub, SHAPE);
    const { port } = await sandbox.startRedis();
    const fleet: Bindery[] = [];
    const processes = () => fleet.flatMap((replica) => replica.processes);
    const load = async () => {
      const before = processes().map((child) => cpuMs([child]));
      await estate.timedEdits(SHAPE.policies, IN_FLIGHT);
      await Promise.all(fleet.map((replica) => rested(replica.processes, replica.quietMs)));
      return Math.max(...processes().map((child, index) => cpuMs([child]) - before[index]!));
    };
    const busiestOf = async (count: number) => {
      while (fleet.length < count) {
        const flags = [`--redis-url=redis://127.0.0.1:${port}`, `--replica-id=replica-${fleet.length}`];
        fleet.push(new Bindery(hub.dir, hub.server, flags));
        await fleet.at(-1)!.start();
      }
      await eventually(async () => {
        const { items } = await fleet[0]!.inspect('replicas');
        assert.deepEqual(
          items.map(({ shards }: Json) => shards),
          Array(count).fill(256 / count),
        );
      });
      await estate.settled(fleet[0]!);
      // The first round warms the new replicas' compilers.
      const samples = (await estate.observing(() => repeat(1 + rounds, load))).slice(1);
      await estate.verify();
      return samples;
    };
    try {
      const [one, two, four] = [await busiestOf(1), await busiestOf(2), await busiestOf(4)];
      return [
        ratioRow('CPU of the busiest of 2 replicas, over that of 1', two, one, '≤', 0.65),
        ratioRow('CPU of the busiest of 4 replicas, over that of 1', four, one, '≤', 0.45),
      ];
    } finally {
      await Promise.all(fleet.map((replica) => replica.stop()));
    }
  });
