import { afterAll, beforeAll, expect, test } from 'vitest';
import { historyOf } from './history.js';
import { KINDS } from './kinds.js';
import { Rig } from './rig.js';
import { playAll } from './run.js';

const seed = 1;
const candidates = Array.from({ length: 300 }, (_, index) => historyOf(seed, index + 1, 0));

let rig: Rig;
beforeAll(async () => {
  rig = await Rig.start(12);
});
afterAll(() => rig?.close());

test('the member is right after each step of random histories of every kind', { timeout: 600_000 }, async () => {
  const ofKind = (kind: unknown) => candidates.filter((each) => each.kind === kind).map(({ number }) => number);
  const histories = KINDS.flatMap((kind) => ofKind(kind).slice(0, 1 + kind.weight));
  const { failures, counts } = await playAll(rig, { seed, histories, patienceMs: 45_000 });

  expect(failures.join('\n\n')).toBe('');
  expect([...counts.keys()]).toEqual(
    expect.arrayContaining([
      ...KINDS.map(({ kind }) => kind),
      ...['edit', 'replace', 'drift', 'add', 'delete', 'deselect', 'made anew', 'way out: recreate'],
      ...['kubectl apply', 'kubectl apply --server-side', 'helm install'].map((by) => `adopted from ${by}`),
    ]),
  );
});

test('a member that stores something else is reported, though the policy is Ready', async () => {
  const limits = [{ type: 'Container', defaultRequest: { 'ephemeral-storage': '1Gi' } }];
  await rig.member.create('/api/v1/namespaces/lane-0/limitranges', { metadata: { name: 'storage' }, spec: { limits } });
  const pod = candidates.find(
    ({ kind, steps: [first] }) => kind.kind === 'Pod' && first?.type === 'select' && !first.installed,
  )!.number;
  const { failures } = await playAll(rig, { seed, histories: [pod], patienceMs: 10_000 });

  expect(failures).toHaveLength(1);
  expect(failures[0]).toContain(`History ${pod}: Pod`);
  expect(failures[0]).toContain('.resources.requests.ephemeral-storage: expected nothing, found "1Gi"');
  expect(failures[0]).toContain('The policy is Ready.');
  expect(failures[0]).toContain(`--seed ${seed} --only ${pod}`);
});
