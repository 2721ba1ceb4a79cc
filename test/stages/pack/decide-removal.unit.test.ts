import { describe, expect, test } from 'vitest';
import { KEPT_IN } from '../../../src/api/marks.js';
import type { FleetFacts } from '../../../src/model/facts.js';
import { allGates, type DeliveryGate } from '../../../src/model/gates.js';
import { freeze, type CompiledPolicy } from '../../../src/model/policy/compiled-policy.js';
import { wakeKey } from '../../../src/model/wake-keys.js';
import { markOf } from '../../../src/model/work/names.js';
import type { ManifestEntry, Work } from '../../../src/model/work/work.js';
import { confirmRemoval, decideRemoval } from '../../../src/stages/pack/decide-removal.js';
import type { Json } from '../../support/api.js';
import { cluster, configMap, DIRECT, entry, fleet, hold, NAMESPACE, policy, work } from './fleet.js';

const APP = configMap('app');

/** Unless a row says otherwise, policy `p` has stopped selecting a ConfigMap that only its work holds. */
interface Given {
  entry?: ManifestEntry;
  work?: Partial<Work>;
  own?: CompiledPolicy;
  policies?: CompiledPolicy[];
  works?: Work[];
  facts?: Partial<FleetFacts>;
  gate?: DeliveryGate;
  handWritten?: boolean;
  readAsKept?: string[];
  /** The replica follows only its own policies' works, and has yet to list the mailbox. */
  unlisted?: boolean;
}

function setUp({ entry: leaving = entry(APP), own = policy('p', 'no'), ...given }: Given) {
  const holder = work('p-0', [leaving], given.work);
  const works = [holder, ...(given.works ?? [])];
  const facts = {
    caches: fleet([own, ...(given.policies ?? [])], works, given.facts),
    work: holder,
    from: { policy: own, cluster: 'east' },
    handWritten: given.handWritten ?? false,
    readAsKept: new Set(given.readAsKept),
    allWorks: () => (given.unlisted ? ('unknown' as const) : works),
    carriers: (key: string) => (given.unlisted ? ('unknown' as const) : fleet([], works).knownCarriers(key, 'east')),
  };
  return [leaving, facts, allGates([given.gate ?? {}])] as const;
}

const REMOVE = { action: 'remove' };
const UNDECIDED = { action: 'keep', reason: 'undecided' };
const HANDOVER = { action: 'keep', reason: 'handover' };
const LISTING = { action: 'keep', reason: 'listing' };
const HELD = { action: 'keep', reason: 'heldByGate' };
const RULE = { action: 'addOrphaningRule' };

const withRule = entry(APP, { orphan: true });
const unappliedRule = { newRules: new Set([markOf(APP.key)]), applied: new Set<string>() };
const markedOnHub = { object: (ref: Json) => ({ ...ref, markedToKeep: true }) };
const direct = { cluster: () => DIRECT };
const orphaning = policy('p', 'no', { source: 'none', guards: { orphans: true } });
const gone = policy('p', 'no', { source: 'none', uid: '' });
const movingTo = (fields: Partial<Work> = {}, copy = entry(APP)): Given => ({
  policies: [policy('q', 'yes')],
  works: [work('q-0', [copy], fields)],
});
const holding = (cause: string, state: Json = 'paused'): DeliveryGate => ({
  holdRemoval: (_entry, _from, asked) => (asked === cause ? hold(state) : undefined),
});

function table(rows: [string, Given, object][]) {
  test.each(rows)('%s', (_promise, given, expected) => {
    expect(decideRemoval(...setUp(given))).toMatchObject(expected);
  });
}

describe('not knowing is not absence', () => {
  const placement = (verdict: Json): Given => ({ own: policy('p', 'yes'), facts: { placementOf: () => verdict } });
  table([
    ['an object that nothing wants is removed', {}, REMOVE],
    ['it is removed from a cluster where its policy is not placed', placement('no'), REMOVE],
    ['it stays while the placement is unknown', placement('unknown'), UNDECIDED],
    ['it stays while its policy cannot be read', { facts: { policy: () => 'unknown' } }, UNDECIDED],
    ['it stays while its policy cannot match it', { own: policy('p', 'unknown') }, UNDECIDED],
    ['it stays while its policy is broken', { own: policy('p', 'broken') }, UNDECIDED],
    ['it stays while its policy is suspended', { own: policy('p', 'no', { guards: { suspended: true } }) }, UNDECIDED],
    ['it stays while the policies cannot be listed', { facts: { policiesFor: () => 'unknown' } }, UNDECIDED],
    ['it stays while the works are not listed', { facts: { worksOf: () => 'unknown' } }, UNDECIDED],
    ['it stays while another policy may want it', { policies: [policy('q', 'unknown')] }, UNDECIDED],
    ['it stays while discovery cannot tell its type', { entry: entry(APP, { opaque: true }) }, UNDECIDED],
    ['another policy that is broken does not hold it up', { policies: [policy('q', 'broken')] }, REMOVE],
  ]);
});

describe('a move is not a deletion', () => {
  const unapplied = { applied: new Set<string>() };
  const frozen = (name: string, wants: Json) => freeze(policy(name, wants), ['frozen']);
  const toFrozen = { policies: [frozen('q', 'yes')] };
  const sibling = { own: policy('p', 'yes'), works: [work('p-1', [entry(APP)])] };
  table([
    ['it stays until its new policy has a work', { policies: [policy('q', 'yes')] }, { ...HANDOVER, newOwners: ['q'] }],
    ['it stays until the new work is applied', movingTo(unapplied), HANDOVER],
    ['it leaves once that is applied', movingTo(), { ...REMOVE, newOwner: { name: 'q-0' } }],
    ['it need not wait if no agent took up the old work', { ...movingTo(unapplied), work: { pulled: false } }, REMOVE],
    ['it stays if the new work is about to drop it', movingTo({ removing: new Set([markOf(APP.key)]) }), HANDOVER],
    ['it stays if the new copy is older', movingTo({}, entry(APP, { resourceVersion: '4' }, 'old')), HANDOVER],
    ['it stays for a frozen policy that lacks it', toFrozen, { ...HANDOVER, newOwners: ['q'] }],
    ['it leaves if a frozen policy has it', { ...movingTo(), ...toFrozen }, { ...REMOVE, newOwner: { name: 'q-0' } }],
    ['it never leaves a frozen policy', { ...movingTo(), own: frozen('p', 'no') }, UNDECIDED],
    ['it moves between two works of its own policy', sibling, { ...REMOVE, newOwner: { name: 'p-1' } }],
    ['it never leaves the only work of a policy that wants it', { ...movingTo(), own: policy('p', 'yes') }, HANDOVER],
    ['it needs a rule if the new work will not own it', movingTo({}, withRule), { ...RULE, cause: 'moved' }],
    ['a direct member needs no such rule', { ...movingTo({}, withRule), facts: direct }, REMOVE],
  ]);
});

describe('what the member is to keep gets its rule first', () => {
  const namespace = entry(NAMESPACE);
  const deletesData = { entry: namespace, own: policy('p', 'no', { keepData: false }) };
  const recorded = { cluster: () => cluster({ [KEPT_IN]: 'namespaces/shop' }) };
  const limited: Json = { keepData: false, guards: { limit: { value: 5 } } };
  const keptBeside = (other: Json, orphan = false): Given => ({
    entry: { ...namespace, orphan: true },
    policies: [other],
    works: [work('q-0', [{ ...namespace, orphan }])],
  });
  const markedCopy = entry(APP, { manifest: { ...withRule.manifest, markedToKeep: true } });
  table([
    ['an object that was delivered with a keep mark', { entry: markedCopy }, RULE],
    ['an object that is marked on the hub only', { facts: markedOnHub }, RULE],
    ['an object that live reads showed to be marked', { readAsKept: [APP.key] }, RULE],
    ['it stays until a new rule is applied', { entry: withRule, work: unappliedRule }, RULE],
    ['it leaves once the rule is applied', { entry: withRule, work: { ...unappliedRule, applied: 'all' } }, REMOVE],
    ['a rule that came with it needs no wait', { entry: withRule, work: { applied: new Set() } }, REMOVE],
    ['a direct member need only have seen the rule', { entry: withRule, work: unappliedRule, facts: direct }, REMOVE],
    ['a Namespace on a pull member', { entry: namespace }, RULE],
    ['not on a direct member', { entry: namespace, facts: direct }, REMOVE],
    ['not under keep-data "false"', deletesData, REMOVE],
    ['not if its policy is gone and wrote no rule', { entry: namespace, own: gone }, REMOVE],
    ['but if its Binding is written by hand', { entry: namespace, own: gone, handWritten: true }, RULE],
    ['or if KubeStellar wrapped it', { entry: entry(NAMESPACE, { uid: '' }), own: gone }, RULE],
    [
      'a Namespace that another policy keeps',
      { ...deletesData, works: [work('q-0', [{ ...namespace, orphan: true }])] },
      RULE,
    ],
    ['the policy that keeps it waits until the other has a rule too', keptBeside(policy('q', 'no')), HELD],
    ['even if that has a limit', keptBeside(policy('q', 'no', limited)), HELD],
    [
      'which takes its rule while its removals are being counted',
      {
        ...keptBeside(policy('q', 'no'), true),
        entry: namespace,
        own: policy('p', 'no', limited),
        gate: holding('unwanted'),
      },
      RULE,
    ],
    ...[true, false].map((unlisted): [string, Given, object] => [
      `and otherwise stays held, waiting on the mailbox${unlisted ? ' even before it is listed' : ''}`,
      { entry: namespace, own: policy('p', 'no', limited), gate: holding('unwanted'), unlisted },
      { ...HELD, hold: { state: 'paused', wakeOn: ['the gate', wakeKey.mailbox('east')] } },
    ]),
    ['but not for one that is suspended', keptBeside(policy('q', 'no', { guards: { suspended: true } })), REMOVE],
    ['nor once that has one', keptBeside(policy('q', 'no'), true), REMOVE],
    ['a Namespace that holds a kept object', { ...deletesData, works: [work('q-0', [withRule])] }, RULE],
    ['a Namespace that is recorded as holding one', { ...deletesData, facts: recorded }, RULE],
    ['every object of a policy that orphans', { own: orphaning }, { ...RULE, cause: 'orphaned' }],
    ['even if only its work remembers that', { own: gone, work: { orphans: true } }, RULE],
    ['such an object leaves once its rule is applied', { own: orphaning, entry: withRule }, REMOVE],
    ['but not before', { own: orphaning, entry: withRule, work: { applied: new Set() } }, RULE],
    [
      'nor while a policy that would delete it holds it',
      { own: orphaning, entry: withRule, works: [work('q-0', [entry(APP)])] },
      RULE,
    ],
  ]);
});

describe("a replica that lacks other policies' works does not take them for absent", () => {
  const unlisted = true;
  const deletesData = { entry: entry(NAMESPACE), own: policy('p', 'no', { keepData: false }) };
  const wakes = { wakeOn: expect.arrayContaining([wakeKey.mailbox('east')]) };
  table([
    ['an orphan waits for the list of its mailbox', { unlisted, own: orphaning, entry: withRule }, LISTING],
    ['so does a Namespace, which another policy may keep', { unlisted, ...deletesData }, { ...LISTING, ...wakes }],
    ['and a kept object, whose Namespace a work may own', { unlisted, entry: withRule }, LISTING],
    ['an ordinary object needs no such list', { unlisted }, REMOVE],
    ['nor does a move whose new work is known', { unlisted, ...movingTo() }, REMOVE],
  ]);
});

describe("a kept object's Namespace is recorded first", () => {
  const owned = { entry: withRule, works: [work('q-0', [entry(NAMESPACE)])] };
  const record = { action: 'recordContainers', record: { annotations: { [KEPT_IN]: 'namespaces/shop' } } };
  table([
    ['if a work could delete the Namespace', owned, record],
    ['if the object has a keep mark', { entry: withRule, facts: markedOnHub }, record],
    ['only once', { ...owned, facts: { cluster: () => cluster(record.record.annotations) } }, REMOVE],
    ['not for a direct member', { ...owned, facts: direct }, REMOVE],
    ['not for a cluster that has left', { ...owned, facts: { cluster: () => 'absent' } }, REMOVE],
    [
      'it waits while the cluster is unknown',
      { ...owned, facts: { cluster: () => 'unknown' } },
      { ...record, record: undefined },
    ],
  ]);
});

describe('gates', () => {
  const wakesOn = (key: string) => ({
    wakeOn: expect.arrayContaining([key, wakeKey.object(APP), wakeKey.policy('p')]),
  });
  table([
    [
      'a gate holds an unwanted object, and names its keys',
      { gate: holding('unwanted') },
      { ...HELD, ...wakesOn('the gate') },
    ],
    ['a gate holds a move', { ...movingTo(), gate: holding('moved') }, HELD],
    ['a gate holds an orphan', { own: orphaning, entry: withRule, gate: holding('orphaned') }, HELD],
    ['a gate on unwanted objects lets a move through', { ...movingTo(), gate: holding('unwanted') }, REMOVE],
    ['a paused removal gets no rule', { facts: markedOnHub, gate: holding('unwanted') }, HELD],
    ['one that waits its turn gets it', { facts: markedOnHub, gate: holding('unwanted', 'waiting') }, RULE],
    ['a rule is awaited in the mailbox', { facts: markedOnHub }, wakesOn(wakeKey.mailbox('east'))],
    ['a handover is woken by other policies', { policies: [policy('q', 'yes')] }, wakesOn(wakeKey.selectors)],
  ]);
});

describe('live reads confirm what the caches would remove', () => {
  test.each<[string, Given, Given, string]>([
    ['it goes if they agree', {}, {}, 'go'],
    ['it stays if its policy selects it again', {}, { own: policy('p', 'yes') }, 'stay'],
    ['it stays for a policy that the caches lack', {}, { policies: [policy('q', 'yes')] }, 'stay'],
    ['it must stay if it has just been marked', {}, { facts: markedOnHub }, 'mustStay'],
    ['nothing is decided if the policy cannot be read', {}, { facts: { policy: () => 'unknown' } }, 'undecided'],
    ['nor if the policies cannot be listed', {}, { facts: { policiesFor: () => 'unknown' } }, 'undecided'],
    ['nor if a guard has just been set', {}, { own: policy('p', 'no', { guards: { orphans: true } }) }, 'undecided'],
    ['nor if keep-data has', {}, { own: policy('p', 'no', { keepData: true }) }, 'undecided'],
    ['nor if a gate has closed meanwhile', {}, { gate: holding('unwanted') }, 'undecided'],
    ['a move goes if the new work still holds it', movingTo(), movingTo(), 'go'],
    ['it stays if that work has gone', movingTo(), { policies: [policy('q', 'yes')] }, 'stay'],
    ['it stays if that work has been marked', movingTo(), movingTo({ removing: new Set([markOf(APP.key)]) }), 'stay'],
    ['it stays if that work has been given a rule', movingTo(), movingTo({}, withRule), 'stay'],
    ['a work that the caches did not name is no proof', {}, movingTo(), 'stay'],
  ])('%s', (_promise, cached, live, expected) => {
    const [leaving, facts, gates] = setUp(cached);
    const decision = decideRemoval(leaving, facts, gates);
    if (decision.action !== 'remove') return expect.unreachable('The caches must allow the removal.');
    const removal = { key: APP.key, marked: true, entry: leaving, newOwner: decision.newOwner };
    const [, { caches: reads }, laterGates] = setUp(live);
    expect(confirmRemoval(removal, facts.from.policy, reads, facts, laterGates)).toBe(expected);
  });
});
