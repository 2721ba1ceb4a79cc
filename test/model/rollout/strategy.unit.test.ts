import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import type { RolloutStrategySpec, StageSpec } from '../../../src/api/rollout.js';
import { compileStrategy } from '../../../src/model/rollout/strategy.js';
import { packagePath } from '../../../src/util/package-root.js';

const canary = { name: 'canary', clusterSelectors: [{ matchLabels: { ring: 'canary' } }] };
const compile = (spec: RolloutStrategySpec) =>
  compileStrategy({ metadata: { name: 'careful' }, spec: { stages: [canary], ...spec } });
const second = (stage: StageSpec) => ({ stages: [canary, { name: 'rest', clusterSelectors: [{}], ...stage }] });

test('a strategy needs only its stages', () => {
  expect(compile({})).toMatchObject({
    settleMs: 2_000,
    stages: [{ soakMs: 0, approval: false, maxConcurrent: { value: 100, isPercent: true } }],
    progressDeadlineMs: 600_000,
    failureGraceMs: 30_000,
    maxFailures: { value: 0 },
    maxUnreachable: { value: 0 },
    onFailure: 'Halt',
    history: 10,
  });
});

test.each<[RolloutStrategySpec, string]>([
  [{ stages: undefined }, 'spec.stages has 0 stages'],
  [{ stages: Array(100_000).fill(canary) }, 'spec.stages has 100000 stages; list from 1 to 50'],
  [second({ name: undefined }), 'spec.stages[1].name is ""'],
  [second({ name: 'EU\nwest' }), 'spec.stages[1].name is "EU\\nwest"'],
  [second({ name: 'canary' }), 'spec.stages[1].name is also that of spec.stages[0]'],
  [second({ name: 'remaining' }), 'the stage of the clusters that match none'],
  [second({ clusterSelectors: undefined }), 'spec.stages[1].clusterSelectors has 0 selectors'],
  [second({ clusterSelectors: [{ matchLabels: { a: '-' } }] }), 'spec.stages[1].clusterSelectors[0] is invalid'],
  [{ stages: second({}).stages.toReversed() }, 'spec.stages[0].clusterSelectors matches every cluster'],
  [second({ soak: '1d' }), 'spec.stages[1].soak is "1d"; write a duration in ms, s, m or h'],
  [second({ soak: '-1m' }), 'spec.stages[1].soak is "-1m"'],
  [second({ soak: '337h' }), 'write from 0s to 336h'],
  [second({ maxConcurrent: 0 }), 'spec.stages[1].maxConcurrent is "0"; write a whole number of at least 1'],
  [second({ maxConcurrent: '0%' }), 'spec.stages[1].maxConcurrent is "0%"'],
  [{ settle: '2h' }, 'spec.settle is "2h"; write from 0s to 1h'],
  [{ progressDeadline: '0' }, 'spec.progressDeadline is "0"; write from 1s'],
  [{ failureGrace: '' }, 'spec.failureGrace is ""'],
  [{ maxFailures: -1 }, 'spec.maxFailures is "-1"'],
  [{ maxUnreachable: '101%' }, 'spec.maxUnreachable is "101%"'],
  [{ onFailure: 'rollback' }, 'spec.onFailure is "rollback"; write Halt or Rollback'],
  [{ history: 0 }, 'spec.history is 0'],
])('fault %# is named with its position', (spec, fault) => {
  expect(compile(spec)).toEqual({
    problem: expect.stringMatching(/^RolloutStrategy careful /),
    problems: [expect.stringContaining(fault)],
  });
});

test("the example and the manual's strategy are valid", () => {
  const read = (...path: string[]) => readFileSync(packagePath(...path), 'utf8');
  const [example] = parseAllDocuments(read('k8s', 'examples', 'rollouts', 'careful.yaml'));
  const [, ofManual = ''] = /```yaml\n(.*?)```/s.exec(read('docs', 'rollout-strategies.md')) ?? [];
  for (const object of [example?.toJS(), parse(ofManual)]) {
    expect(compileStrategy(object)).toMatchObject({ onFailure: 'Rollback' });
  }
});
