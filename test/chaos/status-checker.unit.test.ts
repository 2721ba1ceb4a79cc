import { expect, test } from 'vitest';
import type { Json } from '../support/api.js';
import { bodyOf, COPY, COUNT_LABEL, MULTI_LABEL, SINGLETON_LABEL, State, wantedBodyOf, type Change } from './model.js';
import { checkStatus } from './status-checker.js';

const X = 'deployments/web/x';
const SOURCE = {
  group: 'apps',
  version: 'v1',
  resource: 'deployments',
  kind: 'Deployment',
  namespace: 'web',
  name: 'x',
};
const available = (status: string) => [{ type: 'Available', status }];
const specOf = (value: string) => ({ template: { metadata: { annotations: { value } } } });
const number = (float: string) => ({ type: 'Number', float });
const REPORTED: Record<string, Json> = {
  oslo: { observedGeneration: 7, replicas: 3, readyReplicas: 3, conditions: available('True') },
  tokyo: {
    observedGeneration: 7,
    replicas: 5,
    readyReplicas: 1,
    unavailableReplicas: 4,
    conditions: available('False'),
  },
};

/** A history written by hand. It starts at rest: policy `a` aggregates and collects `x` from two direct members. */
class Script {
  readonly history: Change[] = [];
  private readonly state = new State();

  constructor() {
    this.put('Namespace', 'web', { metadata: { name: 'web' } });
    const annotations = { 'bindery.dev/delivery': 'direct' };
    for (const name of ['oslo', 'tokyo']) this.put('ManagedCluster', name, { metadata: { name, annotations } });
    const rollup = { upToDate: 2, pending: 0, failing: 0, unreachable: 0 };
    this.put('BindingPolicy', 'a', {
      metadata: { name: 'a', uid: 'uid-a', generation: 1 },
      spec: { clusterSelectors: [{ matchLabels: {} }], downsync: [] },
      status: { observedGeneration: 1, rollup, conditions: [{ type: 'Ready', status: 'True' }] },
    });
    this.wish({ wantMultiWECReportedState: true, statusCollectors: ['totals'] });
    const metadata = { namespace: 'web', name: 'x', uid: 'uid-x', generation: 1 };
    const x = { kind: 'Deployment', metadata, spec: specOf('one') };
    this.put('Deployment', 'web/x', x);
    for (const [namespace, status] of Object.entries(REPORTED)) {
      const work = { namespace, uid: `work-${namespace}` };
      this.put('ManifestWork', `${namespace}/a`, { metadata: work, spec: { workload: { manifests: [x] } } });
      this.put(COPY, `${namespace}/${X}`, { ...x, metadata: { ...metadata, generation: 7 }, status });
      const owned = { namespace, ownerReferences: [{ uid: work.uid }] };
      this.put('WorkStatus', `${namespace}/x`, { metadata: owned, spec: { sourceRef: SOURCE }, status });
    }
    this.hub((object) => {
      object.metadata.labels = { [MULTI_LABEL]: 'true' };
      object.status = { ...REPORTED.tokyo, observedGeneration: 1, replicas: 3 };
    });
    const labels = { 'api-group': 'apps', resource: 'deployments', namespace: 'web', name: 'x', 'binding-policy': 'a' };
    const prefixed = Object.entries(labels).map(([key, value]) => [`status.kubestellar.io/${key}`, value]);
    this.put('CombinedStatus', 'web/c', {
      metadata: { namespace: 'web', name: 'uid-x.uid-a', labels: Object.fromEntries(prefixed) },
      results: [{ name: 'totals', columnNames: ['clusters', 'ready'], rows: [{ columns: ['2', '4'].map(number) }] }],
    });
  }

  put(kind: string, id: string, object?: Json) {
    const change = { revision: this.history.length + 1, kind, id, object };
    this.history.push(change);
    this.state.apply(change);
  }

  edit(kind: string, id: string, change: (object: Json) => unknown, as = id) {
    const object = structuredClone(this.state.get(kind, id));
    change(object);
    this.put(kind, as, object);
  }

  hub(change: (object: Json) => unknown) {
    this.edit('Deployment', 'web/x', change);
  }

  policy(change: (object: Json) => unknown) {
    this.edit('BindingPolicy', 'a', change);
  }

  wish(wishes: Json) {
    const all = [{ matchLabels: {} }];
    const clause = { resources: ['deployments'], objectSelectors: all, namespaceSelectors: all, ...wishes };
    this.policy(({ spec }) => (spec.downsync = [clause]));
  }

  /** A member gets the second edition, and then perhaps writes a status for it. */
  update(member: string, observes: boolean) {
    this.edit(COPY, `${member}/${X}`, (copy) => [(copy.spec = specOf('two')), (copy.metadata.generation = 8)]);
    if (!observes) return;
    this.edit(COPY, `${member}/${X}`, ({ status }) => (status.observedGeneration = 8));
    this.edit('WorkStatus', `${member}/x`, ({ status }) => (status.observedGeneration = 8));
  }
}

type Write = (script: Script) => unknown;

function expectCaught(write: Write, ...patterns: RegExp[]) {
  const script = new Script();
  write(script);
  const found = checkStatus(script.history).map(({ rule, text }) => `${rule}: ${text}`);
  expect(found).toEqual(patterns.map((pattern) => expect.stringMatching(pattern)));
}

const bare = (labels: Json) => (s: Script) => s.hub((x) => [(x.metadata.labels = labels), (x.status = {})]);

/** Singleton status is asked for, from two clusters. */
function miscounted(s: Script) {
  s.wish({ wantSingletonReportedState: true });
  s.policy(({ status }) => status.conditions.push({ type: 'StatusReturned', reason: 'SingletonCount' }));
  s.put('CombinedStatus', 'web/c');
  bare({ [COUNT_LABEL]: '2' })(s);
}

function singleton(s: Script) {
  miscounted(s);
  s.put('ManagedCluster', 'tokyo');
  s.put('WorkStatus', 'tokyo/x');
  s.policy(({ status }) => [status.conditions.pop(), (status.rollup.upToDate = 1)]);
  s.hub((x) => {
    x.metadata.labels = { [COUNT_LABEL]: '1', [SINGLETON_LABEL]: 'true' };
    x.status = { ...REPORTED.oslo, observedGeneration: 1 };
  });
}

/** A pull cluster is added, and never reports. */
function silent(s: Script) {
  s.put('ManagedCluster', 'lima', { metadata: { name: 'lima' } });
  s.policy(({ status }) => [(status.rollup.pending = 1), (status.conditions[0].status = 'False')]);
  s.edit('CombinedStatus', 'web/c', ({ results }) => (results[0].rows[0].columns[0].float = '3'));
  s.hub((x) => (x.status = { unavailableReplicas: 4, conditions: available('False') }));
}

function unasked(s: Script) {
  s.wish({});
  for (const id of ['oslo/x', 'tokyo/x']) s.put('WorkStatus', id);
  s.put('CombinedStatus', 'web/c');
  bare({})(s);
}

const aggregated: Write = () => undefined;

test.each(Object.entries({ aggregated, miscounted, singleton, silent, unasked }))(
  'allows a right end: %s',
  (_, write) => expectCaught(write),
);

const status = (fields: Json) => (s: Script) => s.hub((x) => Object.assign(x.status, fields));
const label = (key: string, value?: string) => (s: Script) => s.hub((x) => (x.metadata.labels[key] = value));
const report = (change: (object: Json) => unknown, as?: string) => (s: Script) =>
  s.edit('WorkStatus', 'oslo/x', change, as);
const combined = (change: (object: Json) => unknown) => (s: Script) => s.edit('CombinedStatus', 'web/c', change);
const policy = (change: (status: Json) => unknown) => (s: Script) => s.policy(({ status }) => change(status));
const restore = (kind: string, id: string) => (s: Script) =>
  s.put(kind, id, s.history.find((change) => change.kind === kind && change.id === id)!.object);

test.each<[string, Write, Write, RegExp]>([
  ['the higher of two counts', aggregated, status({ readyReplicas: 3 }), /the status of/],
  ['the lower count of trouble', aggregated, status({ unavailableReplicas: undefined }), /the status of/],
  ['a condition that hides a False', aggregated, status({ conditions: available('True') }), /the status of/],
  ['a silent cluster left out', silent, status({ replicas: 3, readyReplicas: 1 }), /the status of/],
  ['an old singleton status', singleton, status({ readyReplicas: 2 }), /the status of/],
  ['a singleton status from two clusters', miscounted, status({ replicas: 3 }), /the status of .*, not {}/],
  ['a status that nobody asks for', unasked, status({ replicas: 3 }), /the status of .*, not {}/],
  ['observedGeneration behind', aggregated, status({ observedGeneration: 0 }), /observedGeneration of dep.* not 1/],
  ['observedGeneration current without a cluster', silent, status({ observedGeneration: 1 }), /the currency of/],
  ['a wrong count label', miscounted, label(COUNT_LABEL, '1'), /label .*count of .* is "1", not "2"/],
  ['a count label left over', unasked, label(COUNT_LABEL, '0'), /label .*count of .*, not absent/],
  ['no singleton label', singleton, label(SINGLETON_LABEL), /label .*singletonstatus of .* is absent/],
  ['a multi label left over', singleton, label(MULTI_LABEL, 'true'), /label .*multiwecstatus of .*, not absent/],
  ['an old WorkStatus', aggregated, report(({ status }) => status.replicas++), /WorkStatus of .* from oslo is {/],
  ['a wrong sourceRef', aggregated, report(({ spec }) => (spec.sourceRef.group = '')), /WorkStatus of .* oslo is {/],
  ['no WorkStatus', aggregated, (s) => s.put('WorkStatus', 'oslo/x'), /WorkStatus of .* from oslo is absent/],
  ['two WorkStatuses', aggregated, report(() => undefined, 'oslo/y'), /WorkStatus of .* is there twice/],
  ['a WorkStatus left over', unasked, restore('WorkStatus', 'oslo/x'), /WorkStatus of .*, not absent/],
  ['a WorkStatus with no owner', aggregated, report(({ metadata }) => metadata.ownerReferences.pop()), /.* not owned/],
  ['a WorkStatus whose owner has gone', aggregated, (s) => s.put('ManifestWork', 'oslo/a'), /.* not owned/],
  ['an old result', aggregated, combined(({ results }) => (results[0].rows[0].columns[1].float = '3')), /Combined/],
  ['a CombinedStatus without labels', aggregated, combined(({ metadata }) => (metadata.labels = {})), /Combined/],
  ['no CombinedStatus', aggregated, (s) => s.put('CombinedStatus', 'web/c'), /CombinedStatus .* is absent/],
  ['a CombinedStatus left over', unasked, restore('CombinedStatus', 'web/c'), /CombinedStatus .*, not absent/],
  ['a wrong rollup', aggregated, policy(({ rollup }) => rollup.unreachable++), /the rollup of policy a/],
  ["an old policy's status", aggregated, policy((old) => old.observedGeneration--), /observedGeneration of policy/],
  ['Ready too soon', silent, policy(({ conditions }) => (conditions[0].status = 'True')), /the readiness .* is true/],
  ['Ready missing', aggregated, policy(({ conditions }) => conditions.pop()), /the readiness .* is false/],
  ['no word of a wrong count', miscounted, policy(({ conditions }) => conditions.pop()), /the SingletonCount/],
])('catches an end state with %s', (_fault, start, spoil, pattern) => {
  expectCaught((s) => [start(s), spoil(s)], new RegExp(`^end state: ${pattern.source}`));
});

/** `x` is edited, and the hub says that its generation is observed after `meanwhile`. The end is right. */
const rollOut = (meanwhile: Write) => (s: Script) => {
  s.hub((x) => [(x.spec = specOf('two')), (x.metadata.generation = 2)]);
  meanwhile(s);
  status({ observedGeneration: 2 })(s);
  for (const member of ['oslo', 'tokyo']) s.update(member, true);
};

test('allows observedGeneration to advance once every member has a status for that edition', () => {
  expectCaught(rollOut((s) => [s.update('oslo', true), s.update('tokyo', true)]));
});

test('catches observedGeneration ahead of one member, even one that holds the edition, and of all', () => {
  const ahead = /^ran ahead: .*was 2 before tokyo saw it/;
  expectCaught(
    rollOut((s) => s.update('oslo', true)),
    ahead,
  );
  expectCaught(
    rollOut((s) => [s.update('oslo', true), s.update('tokyo', false)]),
    ahead,
  );
  expectCaught(
    rollOut(() => undefined),
    /^ran ahead: .*before any member/,
  );
});

test('holds an object that was born after the rest to some member, but to no particular one', () => {
  const found = (meanwhile: Write) => {
    const script = new Script();
    rollOut(meanwhile)(script);
    return checkStatus(script.history, 1).map(({ text }) => text);
  };
  expect(found((s) => s.update('oslo', true))).toEqual([]);
  expect(found(() => undefined)).toEqual([expect.stringContaining('before any member')]);
});

test("catches a member's own generation on the hub", () => {
  expectCaught((s) => [7, 1].map((observedGeneration) => status({ observedGeneration })(s)), /^ran ahead: .*was 7/);
});

test('takes a status label in a delivered body for a difference', () => {
  const object = { metadata: { labels: { app: 'a', [COUNT_LABEL]: '1' } }, spec: specOf('one') };
  expect([wantedBodyOf(object).labels, bodyOf(object).labels]).toEqual([{ app: 'a' }, object.metadata.labels]);
});
