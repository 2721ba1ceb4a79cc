import { expect, test } from 'vitest';
import { ADDON, EXTENSIONS_ANNOTATION, HUB, MAX_REMOVALS, SUSPEND } from '../../../src/api/marks.js';
import { Addons } from '../../../src/features/addons/addons.js';
import { demandFor, needsOn } from '../../../src/features/addons/demand.js';
import { Dependants } from '../../../src/features/addons/dependants.js';
import { routeEvents } from '../../../src/features/addons/events.js';
import { addonGate } from '../../../src/features/addons/gates.js';
import { reasonToStay } from '../../../src/features/addons/ordering.js';
import { content, item } from '../../model/revision/fixtures.js';
import type { Json } from '../../support/api.js';
import { Fleet } from '../fleet.js';
import { DNS, POSTGRES } from './registrations.js';

const [BEFORE, AFTER] = ['BeforeKubeAPIServer', 'AfterKubeAPIServer'] as const;
const WANTS_DNS = { [EXTENSIONS_ANNOTATION]: 'dns' };

/** One add-on, `x`, is registered. It serves Postgres objects and the extension `dns`. */
class AddonFleet extends Fleet {
  readonly addons = new Addons(this);

  constructor() {
    super();
    const actors: Json = { send: () => undefined, sync: () => undefined };
    routeEvents({ caches: this.caches, wake: this.wake, replan: () => undefined } as Json, this.addons, {
      seeds: actors,
      registrations: actors,
    });
    for (const cache of this.addons.essentials) (cache as Json).synced = true;
    this.register();
  }

  register(policy = 'OnDemand') {
    const spec = { resources: [POSTGRES, DNS], deployment: { policy, deploymentRefs: [{ name: 'chart' }] } };
    this.put(this.addons.stored, { name: 'x' }, { spec });
  }

  install(conditions: Json[], neededBy: Json = {}) {
    const spec = { registrationRef: { name: 'x' }, seedRef: { name: 'c' } };
    this.put(
      this.addons.installations,
      { name: 'x-c' },
      { spec, status: { conditions, providerStatus: { neededBy } } },
    );
    const part = { registration: 'x', inputs: '', rendering: '', index: 0, crdParts: 0, parts: 1, pairs: [] };
    const annotations = { [ADDON]: JSON.stringify(part), [HUB]: this.identity };
    this.put(this.addons.works, { name: 'x', namespace: 'c', annotations }, { spec: {} });
  }

  database() {
    this.policy('p', { kind: 'Postgres' });
    return this.object('Postgres', 'db');
  }

  /** The policy is staged, and `c` is to hold a revision with or without a database, or one that is lost. */
  stage(revision: 'with' | 'without' | 'lost') {
    const { caches } = this;
    this.policy('p', { kind: 'Postgres', annotations: { 'bindery.dev/rollout': 'careful' } });
    const database = item('postgreses', 'db', { apiVersion: 'kubedb.com/v1', kind: 'Postgres' });
    const stored = revision === 'lost' ? { problem: 'lost' } : content(revision === 'with' ? [database] : []);
    caches.revisions = { content: () => stored } as Json;
    const rollout = { clusters: { c: { revision: `p-1-${revision}`, decision: 1 } } };
    this.put(caches.rollouts.states, { name: 'p' }, { spec: { policyUid: 'uid-p', decision: 1, rollout } });
  }

  /** The policy has delivered a ConfigMap to `c`, and selects `c` no longer. */
  leave(policy: string, annotations: Json = {}) {
    return { from: this.policy(policy, { env: 'd', annotations }), entry: this.work(policy, 'ConfigMap', policy) };
  }
}

type Step = (fleet: AddonFleet) => unknown;

test.each<[string, string, Step]>([
  ['nothing needs it, so it is removed', 'no', (f) => f.policy('p')],
  ['a selected object of its kind installs it', 'yes', (f) => f.database()],
  ['an object that no policy selects does not', 'no', (f) => f.object('Postgres', 'db')],
  ['a policy that asks for it installs it', 'yes', (f) => f.policy('p', { annotations: WANTS_DNS })],
  ['but not on a cluster that it does not select', 'no', (f) => f.policy('p', { annotations: WANTS_DNS, env: 'd' })],
  ['the policy Always installs it unasked', 'yes', (f) => f.register('Always')],
  ['an invalid registration keeps it as it is', 'broken', (f) => f.register('Never')],
  [
    'a misspelt extension keeps it',
    'broken',
    (f) => f.policy('p', { annotations: { [EXTENSIONS_ANNOTATION]: 'dsn' } }),
  ],
  ["a suspended policy's workload keeps it", 'unknown', (f) => f.leave('p', { [SUSPEND]: 'true' })],
  ['it is kept until the policies are listed', 'unknown', (f) => (f.caches.policies.synced = false)],
  ['and until the objects of its kind are', 'unknown', (f) => [f.database(), (f.cacheOf('Postgres').synced = false)]],
  ["a staged cluster's revision installs it, whatever the hub has", 'yes', (f) => f.stage('with')],
  [
    'an edit that is behind its gate neither installs nor removes it',
    'broken',
    (f) => [f.database(), f.stage('without')],
  ],
  ['it goes once neither the hub nor the revision needs it', 'no', (f) => f.stage('without')],
  ['a lost revision keeps it', 'unknown', (f) => f.stage('lost')],
  ['it is removed from a cluster that has gone', 'no', (f) => [f.register('Always'), f.list(f.caches.clusters)]],
])('%s', (_promise, required, arrange) => {
  const fleet = new AddonFleet();
  arrange(fleet);
  expect(demandFor(fleet, 'x', 'c', needsOn(fleet, 'c')).required).toBe(required);
});

const order = (step: string, migrate = step, more = {}) => ({ p: { delete: step, migrate, ...more } });
const addCluster: Step = (f) => f.put(f.caches.clusters, { name: 'd', labels: { env: 'd' } });

test.each<[string, Step, Json, 'controller' | 'crds', RegExp?]>([
  ['an unneeded add-on goes', () => 0, order(AFTER), 'crds'],
  [
    'it stays while a work holds an object of its kind',
    (f) => f.work('q', 'Postgres', 'db'),
    {},
    'controller',
    /db.* still needs it/,
  ],
  ['it goes before a workload by default', (f) => f.leave('p'), order(BEFORE), 'controller'],
  ['but its CRDs go after it', (f) => f.leave('p'), order(BEFORE), 'crds', /policy p goes first/],
  ['its lifecycle may put it after a deletion', (f) => f.leave('p'), order(AFTER, BEFORE), 'controller', /goes first/],
  ['which says nothing of a move', (f) => [f.leave('p'), addCluster(f)], order(AFTER, BEFORE), 'controller'],
  ['it waits for an approval', (f) => f.leave('p', { [MAX_REMOVALS]: '0' }), order(BEFORE), 'controller', /approval/],
  [
    'it stays for orphaned objects',
    () => 0,
    order(BEFORE, BEFORE, { orphans: true }),
    'controller',
    /has left its objects/,
  ],
])('%s', (_promise, arrange, users, what, reason) => {
  const fleet = new AddonFleet();
  arrange(fleet);
  const registration = fleet.addons.registrations.get('x');
  const addon = { cluster: 'c', registration, users, dependants: new Dependants(registration, []) };
  const found = reasonToStay(fleet.caches, addon, fleet.caches.works.inCluster('c'), what);
  expect(found).toEqual(reason && expect.stringMatching(reason));
});

const healthy = (status: string, reason = '') => [{ type: 'Healthy', status, reason, message: 'Why.' }];
const holdAdd = (f: AddonFleet, object: Json) =>
  addonGate(f).holdAdd?.(object, { policy: f.caches.policy('p'), cluster: 'c' });

test.each<[string, Step, string | undefined, string?]>([
  [
    'an object waits for the add-on that serves it',
    () => 0,
    'waiting',
    'Add-on x is not ready. It is about to be installed.',
  ],
  ['and is told why that is unhealthy', (f) => f.install(healthy('False')), 'waiting', 'Add-on x is not ready. Why.'],
  ['a time-out is a failure', (f) => f.install(healthy('False', 'TimedOut')), 'failed', 'Add-on x has failed. Why.'],
  ['a healthy add-on lets it through', (f) => f.install(healthy('True')), undefined],
  ['nothing goes before the installations are listed', (f) => (f.addons.installations.synced = false), 'checking'],
])('%s', (_promise, arrange, state, message) => {
  const fleet = new AddonFleet();
  const object = fleet.database();
  arrange(fleet);
  const hold = holdAdd(fleet, object);
  expect([hold?.state, hold?.message]).toEqual([state, message]);
});

test('a new workload waits whole, and one that runs waits only with what the add-on serves', () => {
  const fleet = new AddonFleet();
  const objects = [fleet.database(), fleet.object('ConfigMap', 'a')];
  const states = () => objects.map((object) => holdAdd(fleet, object)?.state);
  expect(states()).toEqual(['waiting', 'waiting']);
  fleet.work('p', 'ConfigMap', 'b');
  expect(states()).toEqual(['waiting', undefined]);
});

test.each<[string, Step]>([
  ['its installation', (f) => f.install(healthy('True'))],
  ['its registration', (f) => f.register('Always')],
  ['the objects that need it', (f) => f.object('Postgres', 'other')],
  ['the cluster', (f) => f.put(f.caches.clusters, { name: 'c' })],
  ["the policy's works", (f) => f.work('p', 'ConfigMap', 'b')],
])('a change of %s wakes an object that waits for an add-on', async (_what, change) => {
  const fleet = new AddonFleet();
  expect(await fleet.wakes(holdAdd(fleet, fleet.database()), () => change(fleet))).toBe(true);
});

function holdRemoval(fleet: AddonFleet, users: Json, cause: Json = 'unwanted') {
  const { entry, from } = fleet.leave('p');
  fleet.install(healthy('True'), users);
  return addonGate(fleet).holdRemoval?.(entry, from, cause);
}

test.each<[string, Step, Json, string | undefined, string?]>([
  ['a workload stays until an add-on that goes first has gone', () => 0, order(BEFORE), 'waiting'],
  ['but not for one that goes second', () => 0, order(AFTER), undefined],
  ['nor for one that another policy needs', (f) => f.policy('q', { annotations: WANTS_DNS }), order(BEFORE), undefined],
  ['nor if another work takes the object over', () => 0, order(BEFORE), undefined, 'moved'],
  ['nor on a cluster that has gone', (f) => f.list(f.caches.clusters), order(BEFORE), undefined],
])('%s', (_promise, arrange, users, state, cause) => {
  const fleet = new AddonFleet();
  arrange(fleet);
  expect(holdRemoval(fleet, users, cause)?.state).toBe(state);
});

test.each<[string, Step]>([
  ["the add-on's work goes", (f) => f.list(f.addons.works)],
  ['another cluster turns the deletion into a move', addCluster],
  [
    "another workload's policy is written",
    (f) => f.put(f.caches.bindings, { name: 'q', ownerReferences: [{ kind: 'BindingPolicy', name: 'q' }] }),
  ],
])('a workload that stays for an add-on is woken when %s', async (_what, change) => {
  const fleet = new AddonFleet();
  fleet.leave('q');
  expect(await fleet.wakes(holdRemoval(fleet, order(BEFORE)), () => change(fleet))).toBe(true);
});

test("a cluster's new target has its add-ons looked at again", async () => {
  const fleet = new AddonFleet();
  fleet.stage('without');
  const synced: string[] = [];
  const seeds: Json = { send: () => undefined, sync: (name: string) => synced.push(name) };
  routeEvents({ caches: fleet.caches, wake: fleet.wake } as Json, fleet.addons, { seeds, registrations: seeds });
  fleet.caches.rollouts.emit('target', 'p', 'c');
  await Promise.resolve();
  expect(synced).toEqual(['c']);
});
