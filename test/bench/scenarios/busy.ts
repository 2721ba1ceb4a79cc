import assert from 'node:assert/strict';
import type { Contender } from '../contender.js';
import { clusterName, Estate } from '../estate.js';
import { Floor } from '../floor.js';
import { Hub } from '../hub.js';
import { KubeStellar } from '../peers/kubestellar.js';
import { ratioRow, speedUpRow, zeroRow } from '../report.js';
import { repeat, type Scenario } from '../scenario.js';
import { costsOf, inTurn, timesOf } from '../turns.js';
import { metered, type Run } from '../usage.js';

const SHAPE = { policies: 1000, objectsEach: 5, clusters: 10, clustersEach: 1, bytes: 256 };
const CHANGES = 1000;
const IN_FLIGHT = 100;
const [JOINS, LEAVES] = ['A cluster gains a label, 1,000 policies', 'A cluster loses a label, 1,000 policies'];

/** A hub with 1,000 policies: a cluster is relabelled, and then objects change without pause. */
export const busy: Scenario = (sandbox, options) =>
  Hub.run(sandbox, 'hub', async (hub) => {
    const estate = await Estate.create(hub, SHAPE);
    const matched = () => hub.bindery.metric('bindery_objects_matched_total');
    let rematched = 0;

    /** Ten policies select the label. Ends when all their Bindings and works show the change. */
    const relabel = (who: Contender, group: number, joins: boolean) =>
      metered([hub.api], who, async () => {
        const { bindingMs, workMs } = await estate.timedRelabel(group, clusterName((group + 1) % 10), joins);
        return Math.max(bindingMs, workMs);
      });

    const turns = await inTurn(estate, [hub.bindery, Floor.inPlace(hub), KubeStellar.of(hub, options)], async (who) => {
      const [joins, leaves]: [Run[], Run[]] = [[], []];
      const before = who === hub.bindery ? await matched() : 0;
      for (let group = 0; group < options.rounds && !(who instanceof Floor); group++) {
        joins.push(await relabel(who, group, true));
        leaves.push(await relabel(who, group, false));
      }
      if (who === hub.bindery) rematched = (await matched()) - before;
      // KubeStellar needs minutes for 1,000. Its round is all under way at once, so its 2 s waits do not add up.
      const count = who instanceof KubeStellar ? IN_FLIGHT : CHANGES;
      await estate.timedEdits(count / 5, IN_FLIGHT);
      await estate.settled(who);
      const edits = async () => {
        const { ms, cpuMs, requests, peakMib } = await metered([hub.api], who, () =>
          estate.timedEdits(count, IN_FLIGHT),
        );
        return { ms: ms / count, cpuMs: cpuMs / count, requests: requests / count, peakMib };
      };
      const steady = await repeat(options.rounds, edits);
      // A counter that never rises would also show no match.
      if (who === hub.bindery) assert.ok((await matched()) - before >= CHANGES);
      return { joins, leaves, steady };
    });

    const only = (part: 'joins' | 'leaves' | 'steady') =>
      turns.map((turn) => (turn?.result[part].length ? { who: turn.who, result: turn.result[part] } : undefined));
    const each = (read: (run: Run) => number) => only('steady').map((turn) => turn?.result.map(read));
    const [ourRate, bareRate, theirRate] = each(({ ms }) => 1000 / ms);
    const [ourCpu, , theirCpu] = each(({ cpuMs }) => cpuMs);
    const relabelRow = (what: string, part: 'joins' | 'leaves') => {
      const [ours, , theirs] = only(part).map((turn) => timesOf(turn?.result));
      return speedUpRow(`${what}, against KubeStellar`, ours!, theirs, 20);
    };
    return [
      relabelRow(JOINS, 'joins'),
      relabelRow(LEAVES, 'leaves'),
      zeroRow('Objects matched again for those', rematched),
      ratioRow('Steady changes, 1,000 policies, against the floor', ourRate!, bareRate, '≥', 0.7, '/s'),
      ratioRow('Steady changes, 1,000 policies, against KubeStellar', ourRate!, theirRate, undefined, 1, '/s'),
      ratioRow('CPU for each steady change, against KubeStellar', ourCpu!, theirCpu, '<', 1),
      ...costsOf(JOINS, only('joins')),
      ...costsOf(LEAVES, only('leaves')),
      ...costsOf('Each steady change', only('steady')),
    ];
  });
