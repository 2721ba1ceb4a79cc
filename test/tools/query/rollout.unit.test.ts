import { expect, test } from 'vitest';
import { drawRollout } from '../../../cli/rollout/stages.js';
import { judgeRollout } from '../../../src/tools/query/rollout/progress.js';
import type { Json } from '../../support/api.js';

const [OLD, NEW] = ['web-1-aaaaaaaa', 'web-2-bbbbbbbb'];
const HEALTHY = { state: 'Healthy', reason: 'Healthy', message: '' };

function view(phase: string, state: Json = {}, more: Json = {}): Json {
  const stored = { phase, revision: NEW, latest: NEW, stable: OLD, ...state };
  const common = { policy: 'web', strategy: 'careful', reason: phase, message: 'Why.', stages: [] };
  return { ...common, phase, state: stored, done: phase === 'Complete', ...more };
}

const hub = (digest: string | undefined, more: Json = {}) => ({
  isComplete: () => false,
  problems: [],
  digest: () => digest?.repeat(32),
  ...more,
});
const delivered = hub('b', { isComplete: () => true });
const PINNED = { revision: OLD, pinned: true };
const GOES_ON = [false, undefined, undefined];

test.each([
  ['complete and delivered is done', view('Complete'), delivered, [true, undefined, undefined]],
  ['not while the hub has a later edit', view('Complete'), hub('c'), GOES_ON],
  ['nor while a cluster is behind', view('Complete', {}, { done: false }), delivered, GOES_ON],
  ['nor before an undo is answered', view('Complete', { request: { action: 'undo' } }), delivered, GOES_ON],
  ['a halt stops it', view('Halted'), hub('b'), [false, 'Why.', 'Why.']],
  ['even if every cluster has the content', view('Halted'), delivered, [false, 'Why.', 'Why.']],
  ['so does a rollback that is under way', view('RollingBack'), hub('b'), [false, 'Why.', 'Why.']],
  ['a failure from before a fix does not', view('RolledBack'), hub('c'), GOES_ON],
  ['nor one that cannot be compared with the hub', view('RolledBack'), hub(undefined), GOES_ON],
  ['nor one from before a retry', view('Halted', { request: { action: 'retry' } }), hub('b'), GOES_ON],
  ['nor a lost revision, which may come back', view('Halted', {}, { reason: 'RevisionLost' }), hub('b'), GOES_ON],
  [
    'an undo is done, and withholds the hub',
    view('Complete', PINNED),
    hub('b'),
    [true, undefined, expect.stringContaining(OLD)],
  ],
  ['an edit ends that before it is cut', view('Complete', PINNED), hub('c'), GOES_ON],
  ['a frozen one is neither', view('Halted', {}, { phase: 'Frozen' }), hub('b'), GOES_ON],
])('%s', (_promise, given, delivery, expected) => {
  const { done, stopped, withheld } = judgeRollout(given, delivery);
  expect([done, stopped, withheld]).toEqual(expected);
});

test('a bar is full only when every cluster has passed, and text from a member cannot steer the terminal', () => {
  const clusters = Array.from({ length: 100 }, (_, at) => ({
    name: `c${at}`,
    holds: NEW,
    health: HEALTHY,
    outcome: 'Passed',
  }));
  clusters[7] = { name: 'c7', holds: NEW, health: { ...HEALTHY, state: 'Failed', message: '\u001b[2Jgone' } } as Json;
  const stages = [{ name: 'all', state: 'Active', approval: true, soakMs: 90_000, clusters }];
  const text = drawRollout(judgeRollout(view('Progressing', {}, { stages }), hub('b'))).join('\n');
  expect(text).toMatch(/^all +\[#{19}>\] +99\/100 +under way +approval, soak 1m30s$/m);
  expect(text).toMatch(/^all +c0, c1, c2 and 96 more +web-2-bbbbbbbb +Healthy +passed$/m);
  expect(text).toMatch(/^all +c7 +web-2-bbbbbbbb +Failed +\\u001b\[2Jgone$/m);
});

test('after a rollback, only the stages behind the one that failed have not started', () => {
  const stages = Object.entries({ canary: 'Pending', europe: 'Active', rest: 'Pending' }).map(([name, state]) => {
    return { name, state, clusters: [] };
  });
  const rollout = judgeRollout(view('RolledBack', { stage: 'europe' }, { stages }), hub('b'));
  expect(rollout.stages.map(({ state }) => state)).toEqual(['RolledBack', 'Failed', 'Pending']);
});
