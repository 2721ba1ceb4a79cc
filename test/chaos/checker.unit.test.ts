import { expect, test } from 'vitest';
import { check } from './checker.js';
import { judgeMembers } from './member-checker.js';
import { DRIFTED, State } from './model.js';
import { Script, type Copy } from './script.js';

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

test('catches a body that no policy selects, even if it is removed again', () => {
  expectCaught((s) => [s.work('a', [s.object('nobody')]), s.both('a', [])], /^misdelivered: .*tokyo\/a/);
});

test('catches a body on a cluster that no policy chooses, even if it is removed again', () => {
  expectCaught((s) => {
    const metadata = { namespace: 'lima', name: 'a', uid: 'stray' };
    const object = { metadata, spec: { workload: { manifests: [s.first.object] } } };
    for (const state of [object, undefined]) {
      s.history.push({ revision: s.history.length + 1, kind: 'ManifestWork', id: 'lima/a', object: state });
    }
  }, /^misdelivered: .*lima\/a/);
});

test('catches the removal of a thing that came after the mark and stayed wanted', () => {
  expectCaught((s) => {
    s.namespace('no');
    s.binding('a', [], { marked: true });
    s.namespace('yes');
    for (const copies of [[s.first], []]) s.binding('a', copies, { marked: true });
    s.binding('a', [s.first]);
  }, /^absent: .*x in Binding a/);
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

function expectOnMember(write: (script: Script) => unknown, ...patterns: RegExp[]) {
  expectCaught((s) => [s.join(), write(s)], ...patterns);
}

const DELETED = /^deleted: .*on member tokyo\/configmaps\/web\/x/;
const recreate = (s: Script, copy = s.first) => [s.onMember(undefined), s.onMember(copy, { uid: 'two' })];

/** `x` rightly leaves the mailbox, is marked on the member, and comes back. */
function flickerOnMember(s: Script) {
  s.namespace('no');
  s.both('a', []);
  s.onMember(s.first, { marked: true });
  s.namespace('yes');
  s.both('a', [s.first]);
}

function move(s: Script): Copy {
  const moved = s.object('b');
  s.both('b', [moved]);
  s.both('a', []);
  return moved;
}

test('allows a move, and a repaired edit, that keep the UID on a member', () => {
  expectOnMember((s) => s.onMember(move(s)));
  expectOnMember((s) => [s.onMember(s.first, { data: { value: DRIFTED } }), s.onMember(s.first)]);
});

test('catches a wanted object that is made again on a member, marked or not, or in a move', () => {
  for (const marked of [false, true]) expectOnMember((s) => [s.onMember(s.first, { marked }), recreate(s)], DELETED);
  expectOnMember((s) => s.onMember(s.first, { uid: 'two' }), DELETED);
  expectOnMember((s) => recreate(s, move(s)), DELETED);
});

test('allows a late deletion on a member only until an owner has cleared its mark', () => {
  expectOnMember((s) => [flickerOnMember(s), recreate(s)]);
  expectOnMember((s) => [flickerOnMember(s), s.onMember(s.first), recreate(s)], DELETED);
});

test('catches a version going back on a member, also by way of an edit there', () => {
  for (const edited of [false, true]) {
    expectOnMember((s) => {
      const second = s.object('a');
      s.both('a', [second]);
      s.onMember(second);
      if (edited) s.onMember(second, { data: { value: DRIFTED } });
      for (const copy of [s.first, second]) s.onMember(copy);
    }, /^went back: .*on member tokyo/);
  }
});

test('allows a member to follow its mailbox back while the object is on its way out', () => {
  expectOnMember((s) => {
    const moved = s.object('b');
    s.both('b', [moved]);
    s.onMember(moved);
    s.object('nobody');
    s.both('b', []);
    s.onMember(s.first);
    s.both('a', []);
    s.onMember(undefined);
  });
});

test('catches data on a member that the hub never held', () => {
  expectOnMember((s) => [s.onMember(s.first, { data: { value: '?' } }), s.onMember(s.first)], /^invented: .*member/);
});

test.each<[string, (s: Script) => unknown, RegExp]>([
  ['an old body', (s) => s.both('a', [s.object('a')]), /is .*"4".*, not .*"10"/],
  ['an edit', (s) => s.onMember(s.first, { data: { value: DRIFTED } }), /is .*, not .*"4"/],
  ['an object too few', (s) => [flickerOnMember(s), s.onMember(undefined)], /is absent, not/],
  ['an object too many', (s) => [s.object('nobody'), s.both('a', [])], /is .*, not absent/],
  ['a mark', (s) => s.onMember(s.first, { marked: true }), /still has a mark/],
])('catches a member that ends with %s', (_fault, write, pattern) => {
  expectOnMember(write, new RegExp(`^end state: on member tokyo/configmaps/web/x ${pattern.source}`));
});

test('counts a create that reached a member after its work had gone, until an inventory has listed it', () => {
  const late = (s: Script) => [s.namespace('no'), s.both('a', []), recreate(s)];
  const script = new Script();
  script.join();
  late(script);
  const state = new State();
  for (const change of script.history) state.apply(change);
  expect([check(script.history), judgeMembers(state).leftovers]).toEqual([[], ['tokyo/configmaps/web/x']]);

  expectOnMember((s) => {
    late(s);
    s.namespace('yes');
    s.both('a', [s.first], { listed: true });
    s.namespace('no');
    s.both('a', []);
  }, /^end state: on member .*, not absent/);
});
