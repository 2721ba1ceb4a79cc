import { expect, test } from 'vitest';
import type { Json } from '../support/api.js';
import { check } from './checker.js';
import type { Change } from './model.js';

interface Copy {
  revision: number;
  object: Json;
}

interface Holding {
  marked?: boolean;
  generation?: number;
}

/** A history written by hand. It starts at rest: policy `a` delivers the object `x` to `tokyo`, and `b` nothing. */
class Script {
  readonly history: Change[] = [];
  readonly first: Copy;

  constructor() {
    this.namespace('yes');
    this.put('ManagedCluster', { metadata: { name: 'tokyo' } });
    for (const name of ['a', 'b']) this.policy(name, 1);
    this.first = this.object('a');
    this.both('a', [this.first]);
    this.binding('b', []);
  }

  namespace(open: string) {
    this.put('Namespace', { metadata: { name: 'web', labels: { open } } });
  }

  policy(name: string, generation: number) {
    const clause = {
      resources: ['configmaps'],
      objectSelectors: [{ matchLabels: { app: name } }],
      namespaceSelectors: [{ matchLabels: { open: 'yes' } }],
    };
    const spec = { clusterSelectors: [{ matchLabels: {} }], downsync: [clause] };
    this.put('BindingPolicy', { metadata: { name, uid: name, generation }, spec });
  }

  object(app: string): Copy {
    const metadata = { namespace: 'web', name: 'x', labels: { app } };
    return this.put('ConfigMap', { metadata, data: { value: String(this.history.length) } });
  }

  binding(name: string, copies: Copy[], holding: Holding = {}, clusters = ['tokyo']) {
    const entry = { resource: 'configmaps', namespace: 'web', name: 'x' };
    const namespaceScope = copies.map(({ revision }) => ({ ...entry, resourceVersion: String(revision) }));
    this.put('Binding', {
      metadata: { name, uid: `binding-${name}`, annotations: annotations(name, holding) },
      spec: { workload: { namespaceScope }, destinations: clusters.map((clusterId) => ({ clusterId })) },
    });
  }

  work(policy: string, copies: Copy[], holding: Holding = {}, name = policy) {
    const labels = { 'transport.kubestellar.io/originOwnerReferenceBindingKey': policy };
    this.put('ManifestWork', {
      metadata: { namespace: 'tokyo', name, uid: `work-${name}`, labels, annotations: annotations(policy, holding) },
      spec: { workload: { manifests: copies.map(({ object }) => object) } },
    });
  }

  both(policy: string, copies: Copy[], holding: Holding = {}) {
    this.binding(policy, copies, holding);
    if (copies.length > 0) this.work(policy, copies, holding);
    else this.deleteWork(policy);
  }

  deleteWork(name: string) {
    this.history.push({ revision: this.history.length + 1, kind: 'ManifestWork', id: `tokyo/${name}` });
  }

  private put(kind: string, content: Json): Copy {
    const revision = this.history.length + 1;
    const object = { kind, ...content, metadata: { ...content.metadata, resourceVersion: String(revision) } };
    const { namespace, name } = object.metadata;
    this.history.push({ revision, kind, id: namespace ? `${namespace}/${name}` : name, object });
    return { revision, object };
  }
}

function annotations(policy: string, { marked, generation = 1 }: Holding) {
  return { 'bindery.dev/source': `${policy}/${generation}`, 'bindery.dev/removing': marked ? 'mark' : undefined };
}

function judge(write: (script: Script) => unknown): string[] {
  const script = new Script();
  write(script);
  return check(script.history).map(({ rule, text }) => `${rule}: ${text}`);
}

function expectCaught(write: (script: Script) => unknown, ...patterns: RegExp[]) {
  expect(judge(write)).toEqual(patterns.map((pattern) => expect.stringMatching(pattern)));
}

const ABSENT = [/^absent: .*x in Binding a/, /^absent: .*x on cluster tokyo/];

/** `x` is deselected and marked for removal, and then selected again without changing. */
function flicker(s: Script) {
  s.namespace('no');
  s.both('a', [s.first], { marked: true });
  s.namespace('yes');
}

test('allows a move in which the new work comes first', () => {
  const violations = judge((s) => {
    s.both('b', [s.object('b')]);
    s.both('a', []);
  });
  expect(violations).toEqual([]);
});

test('allows a removal that lands just after its object is selected again', () => {
  const violations = judge((s) => {
    flicker(s);
    s.both('a', []);
    s.both('a', [s.first]);
  });
  expect(violations).toEqual([]);
});

test('allows a create that landed late only if it is then removed', () => {
  const late = (s: Script) => {
    s.object('nobody');
    s.both('a', []);
    s.work('a', [s.first], {}, 'late');
  };
  expectCaught(late, /^end state: .*x on cluster tokyo for a is .*, not absent/);
  expect(judge((s) => [late(s), s.deleteWork('late')])).toEqual([]);
});

test('catches a moment without an object that stayed selected, marked or not', () => {
  for (const marked of [false, true]) {
    expectCaught((s) => [s.both('a', [s.first], { marked }), s.both('a', []), s.both('a', [s.first])], ...ABSENT);
  }
});

test('catches a moment without a destination that stayed selected', () => {
  expectCaught((s) => [s.binding('a', [s.first], {}, []), s.binding('a', [s.first])], /^absent: .*tokyo in Binding a/);
});

test('catches a gap in a move', () => {
  expectCaught((s) => {
    const moved = s.object('b');
    s.both('a', []);
    s.both('b', [moved]);
  }, /^absent: .*x on cluster tokyo/);
});

test('catches a removal that lands after an owner has cleared its mark', () => {
  expectCaught((s) => [flicker(s), s.both('a', [s.first]), s.both('a', []), s.both('a', [s.first])], ...ABSENT);
});

test('catches a removal that lands after an owner has written the version that is selected again', () => {
  expectCaught(
    (s) => {
      flicker(s);
      const wanted = s.object('a');
      s.both('a', [wanted], { marked: true });
      s.both('a', []);
      s.both('a', [wanted]);
    },
    ...ABSENT,
  );
});

test("catches an object's version going back", () => {
  expectCaught(
    (s) => {
      const second = s.object('a');
      for (const copy of [second, s.first, second]) s.both('a', [copy]);
    },
    /^went back: .*Binding a: configmaps/,
    /^went back: .*the newest .* on cluster tokyo/,
    /^went back: .*ManifestWork tokyo\/a: configmaps/,
  );
});

test('catches a move that leaves a cluster with only an older copy', () => {
  expectCaught((s) => {
    const moved = s.object('b');
    s.work('a', [moved]);
    s.work('b', [s.first]);
    s.both('a', []);
    s.both('b', [moved]);
  }, /^went back: .*the newest .* on cluster tokyo/);
});

test("catches a policy's generation going back", () => {
  expectCaught(
    (s) => [s.policy('a', 2), [2, 1, 2].map((generation) => s.both('a', [s.first], { generation }))],
    /^went back: .*Binding a: its policy/,
    /^went back: .*ManifestWork tokyo\/a: its policy/,
  );
});

test('catches a version that the hub never held', () => {
  expectCaught((s) => [s.binding('a', [{ ...s.first, revision: 99 }]), s.binding('a', [s.first])], /^invented: /);
});

test.each<[string, (s: Script) => unknown, RegExp]>([
  ['an old entry', (s) => s.work('a', [s.object('a')]), /x in Binding a is 5, not 9/],
  ['an old body', (s) => s.binding('a', [s.object('a')]), /x on cluster tokyo for a is .*"4".*, not .*"8"/],
  ['an entry too many', (s) => s.binding('b', [s.first]), /x in Binding b is 5, not absent/],
  ['a destination too many', (s) => s.binding('b', [], {}, ['tokyo', 'oslo']), /Binding b is .*oslo/],
  ['no Binding for a policy', (s) => s.policy('c', 1), /Binding c is absent/],
  ['an empty work', (s) => s.work('b', []), /tokyo\/b is left over/],
  ['two copies', (s) => s.work('a', [s.first], {}, 'other'), /is there twice/],
  ['a mark', (s) => s.work('a', [s.first], { marked: true }), /tokyo\/a still has a mark/],
])('catches an end state with %s', (_fault, write, pattern) => {
  expectCaught(write, new RegExp(`^end state: .*${pattern.source}`));
});
