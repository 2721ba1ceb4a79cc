// Bindery and KubeStellar's manager each serve a hub of their own, and both hubs get the same writes.
import assert from 'node:assert/strict';
import type { Sandbox } from '../../../src/tools/sandbox/sandbox.js';
import { sum } from '../../../src/util/collections.js';
import { eventually } from '../../support/api.js';
import { Hub } from '../hub.js';
import { KubeStellar } from '../peers/kubestellar.js';
import { figure, zeroRow, type Row } from '../report.js';
import { rested } from '../usage.js';
import { differencesOf, entriesOf, ruleFor, RULES, snapshotOf, type Round } from './differences.js';
import { World } from './world.js';

const SEED = 1;
const PATIENCE_MS = 20_000;
const SHOWN = 10;

export function compareBindings(sandbox: Sandbox, manager: string): Promise<Row[]> {
  return Hub.run(sandbox, 'ours', (ours) =>
    Hub.run(sandbox, 'theirs', async (theirs) => {
      await Promise.all([ours.bindery.stop(), theirs.bindery.stop()]);
      // What the manager needs and installs can be selected, so both hubs must have it.
      const peer = new KubeStellar(theirs, { manager });
      for (const each of [new KubeStellar(ours, { manager }), peer]) await each.running(async () => {});
      const world = new World(SEED, [ours, theirs]);
      await world.fill();
      ours.bindery.flags = ['--controllers=binding'];
      await ours.bindery.start();
      return peer.running(async () => {
        const rounds: Round[] = [];
        const compare = async (onlyNamespacesChanged = false) => {
          await rested([...peer.processes, ...ours.bindery.processes], peer.quietMs);
          rounds.push(await explainedRound(ours, theirs, { before: rounds.at(-1), onlyNamespacesChanged }));
        };
        await compare();
        await world.changeObjects();
        await compare();
        await world.relabelNamespaces();
        await compare(true);
        await world.changePolicies();
        await compare();
        await world.addObjectOfTwoVersions();
        await compare();
        return rowsOf(rounds);
      });
    }),
  );
}

const unexplainedIn = (round: Round) => differencesOf(round).filter((each) => ruleFor(each, round) === undefined);

function explainedRound(ours: Hub, theirs: Hub, history: Omit<Round, 'ours' | 'theirs'>): Promise<Round> {
  return eventually(async () => {
    const round = { ...history, ours: await snapshotOf(ours.api), theirs: await snapshotOf(theirs.api) };
    const lacking = [...round.ours.policies.keys()].filter((name) => !round.ours.specs.has(name));
    assert.deepEqual(lacking, [], 'Policies have no Binding.');
    const unexplained = unexplainedIn(round);
    const shown = unexplained.slice(0, SHOWN).map((each) => {
      const policy = round.ours.policies.get(each.binding);
      return JSON.stringify({ ...each, policy }).slice(0, 2000);
    });
    assert.ok(unexplained.length === 0, `No rule explains ${unexplained.length} differences:\n${shown.join('\n')}`);
    return round;
  }, PATIENCE_MS);
}

function rowsOf(rounds: Round[]): Row[] {
  const specs = rounds.flatMap(({ ours }) => [...ours.specs.values()]);
  const size = `${specs.length} Bindings with ${figure(sum(specs, (spec) => entriesOf(spec).length))} entries`;
  const rules = rounds.flatMap((round) => differencesOf(round).map((each) => ruleFor(each, round)));
  const count = (rule: string | undefined) => rules.filter((each) => each === rule).length;
  const unused = Object.keys(RULES).filter((rule) => count(rule) === 0);
  assert.deepEqual(unused, [], 'Documented differences did not show. Has KubeStellar changed?');
  return [
    zeroRow(`Unexplained differences from KubeStellar, in ${size} over ${rounds.length} rounds`, count(undefined)),
    ...Object.keys(RULES).map((rule) => ({ what: `Explained by: ${rule}`, measured: figure(count(rule)) })),
  ];
}
