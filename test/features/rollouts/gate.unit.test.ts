import { expect, test } from 'vitest';
import { removalGate } from '../../../src/features/rollouts/gate.js';
import { allGates } from '../../../src/model/gates.js';
import { decideRemoval } from '../../../src/stages/pack/decide-removal.js';
import { wantedBy } from '../../../src/stages/pack/release.js';
import type { Json } from '../../support/api.js';
import { Fleet, refOf } from '../fleet.js';

const STAGED = { 'bindery.dev/rollout': 'careful' };
const STAGES = [{ name: 'all', clusterSelectors: [{}] }];

interface Given {
  kind?: 'ConfigMap' | 'Postgres';
  onHub?: boolean;
  removing?: Json;
  env?: string;
  strategy?: Json;
  /** The decision that the cluster's works bear. Its target's is 2. */
  held?: number;
}

/** The policy `web` has sent `x` to the cluster `c`, whose target `r1` lacks it. */
function fleetWith({
  kind = 'ConfigMap',
  onHub = false,
  removing,
  env,
  strategy = { stages: STAGES },
  held = 2,
}: Given) {
  const fleet = new Fleet();
  const { caches } = fleet;
  for (const cache of caches.rollouts.caches) cache.synced = true;
  if (strategy) fleet.put(caches.rollouts.strategies, { name: 'careful' }, { spec: strategy });
  if (onHub) fleet.object(kind, 'x');
  const from = fleet.policy('web', { kind, env, annotations: { ...STAGED, 'bindery.dev/keep-data': 'false' } });
  const rollout = { clusters: { c: { revision: 'r1', decision: 2 } } };
  const listed = removing && { revision: 'r1', objects: [refOf(kind, 'x').key], ...removing };
  fleet.put(caches.rollouts.states, { name: 'web' }, { spec: { policyUid: 'uid-web', rollout, removing: listed } });
  caches.revisions = { holds: () => ({ revision: 'r1', decision: held }) } as Json;
  return { fleet, from, entry: fleet.work('web', kind, 'x') };
}

const waiting = { action: 'keep', hold: { state: 'waiting' } };
const WITHDRAWN = { withdrawn: true };

test.each<[string, Given, Json]>([
  ['a deleted object stays until the state lists it', {}, waiting],
  ['and then goes', { removing: {} }, { action: 'remove' }],
  ['but not from a cluster with another target', { removing: { revision: 'r2' } }, waiting],
  ['nor before the cluster has been given its target', { removing: {}, held: 1 }, waiting],
  ['nor once the hub has it again', { removing: {}, onHub: true }, { action: 'keep', reason: 'handover' }],
  ['a rollback takes what the hub still has', { removing: WITHDRAWN, onHub: true }, { action: 'remove' }],
  ['and leaves data in place', { removing: WITHDRAWN, onHub: true, kind: 'Postgres' }, { action: 'addOrphaningRule' }],
  ["data that the user deleted goes by the policy's options", { removing: {}, kind: 'Postgres' }, { action: 'remove' }],
  ['a cluster that is no longer selected needs no stage', { env: 'other' }, { action: 'remove' }],
  ['without the strategy even that waits', { env: 'other', strategy: null }, { hold: { state: 'failed' } }],
  ['and with an invalid one', { removing: {}, strategy: { stages: [] } }, { hold: { state: 'failed' } }],
])('%s', (_promise, given, expected) => {
  const { fleet, from, entry } = fleetWith(given);
  const { caches } = fleet;
  const [work] = caches.works.inMailbox('web', 'c');
  const facts = { caches, from, work: work!, handWritten: false, readAsKept: new Set<string>() };
  const mailbox = { allWorks: () => [work!], carriers: () => [work!] };
  expect(decideRemoval(entry, { ...facts, ...mailbox }, allGates([removalGate(caches)]))).toMatchObject(expected);
});

test('a policy that is handing a withdrawn object over goes on waiting', () => {
  const { fleet, entry } = fleetWith({ removing: WITHDRAWN, onHub: true });
  fleet.policy('earlier', { kind: 'Postgres' });
  expect(['web', 'earlier'].map((name) => wantedBy(fleet.caches, name, entry.ref, 'c'))).toEqual([[], ['web']]);
});

test('a custom resource that stays keeps what it names, and waits until that is marked to stay', () => {
  const keys = [refOf('Postgres', 'x'), refOf('ConfigMap', 'conf'), refOf('ConfigMap', 'x')].map(({ key }) => key);
  const { fleet, from } = fleetWith({ kind: 'Postgres', removing: { ...WITHDRAWN, objects: keys } });
  const { caches } = fleet;
  const metadata = (name: string) => ({ name, namespace: 'ns' });
  const manifests = [
    { apiVersion: 'kubedb.com/v1', kind: 'Postgres', metadata: metadata('x'), spec: { settings: { from: 'conf' } } },
    ...['conf', 'x'].map((name) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: metadata(name) })),
  ];
  fleet.put(caches.works, caches.works.inMailbox('web', 'c')[0]!.metadata, { spec: { workload: { manifests } } });
  const { entries } = caches.works.inMailbox('web', 'c')[0]!;
  const gate = allGates([removalGate(caches)]);
  expect(entries.map((entry) => gate.leavesInPlace(entry, from))).toEqual([true, true, false]);
  expect(gate.holdRemoval(entries[0]!, from, 'unwanted')).toMatchObject({ awaitsRules: [keys[1]] });
});
