import { describe, expect, test } from 'vitest';
import { refTo } from '../../../src/api/identity.js';
import { objectHealth } from '../../../src/cache/health.js';
import { healthOutcome } from '../../../src/features/health/condition.js';
import { troubleOf } from '../../../src/features/health/pod-trouble.js';
import { healthFeedback, healthReportsIn } from '../../../src/model/health/reported.js';
import { failed, HEALTHY, progressing, unknown } from '../../../src/model/health/verdict.js';
import { NO_PROFILES } from '../../../src/model/profile/profile.js';
import type { Json } from '../../support/api.js';

const now = Date.parse('2026-01-01T00:00:00Z');
const ago = (seconds: number) => new Date(now - seconds * 1000).toISOString();

describe('trouble with Pods', () => {
  const pod = (container: Json, age = 60, list = 'containerStatuses', metadata = {}): Json => ({
    metadata,
    status: {
      conditions: [{ type: 'Ready', lastTransitionTime: ago(age) }],
      [list]: [{ name: 'web', image: 'web:1', ...container }],
    },
  });
  const waiting = (reason: string, restartCount = 0, message = 'words') => ({
    restartCount,
    state: { waiting: { reason, message } },
  });
  const running = (seconds: number, ready: boolean) => ({
    restartCount: 5,
    ready,
    state: { running: { startedAt: ago(seconds) } },
  });
  const exited = (ranFor: number, exitCode = 1, ready = false) => ({
    restartCount: 5,
    ready,
    state: { terminated: { exitCode, startedAt: ago(ranFor), finishedAt: ago(0) } },
  });
  const unscheduled = (age: number): Json => ({
    metadata: {},
    status: {
      conditions: [
        { type: 'PodScheduled', reason: 'Unschedulable', message: '0/3 nodes', lastTransitionTime: ago(age) },
      ],
    },
  });
  const CRASH = 'container web is in CrashLoopBackOff';
  const earlier = { reason: 'CrashLoopBackOff', message: `${CRASH} (exit code 9)` };

  test.each<[string, Json[], Json, string | undefined]>([
    ['two crashes may be a slow database', [pod(waiting('CrashLoopBackOff', 2))], {}, undefined],
    ['three are a crash loop', [pod(waiting('CrashLoopBackOff', 3))], {}, CRASH],
    ['also in an init container', [pod(waiting('CrashLoopBackOff', 3), 60, 'initContainerStatuses')], {}, CRASH],
    ['and while the kubelet shows the exit', [pod(exited(2))], {}, `${CRASH} (exit code 1)`],
    ['one crash after a long run is none', [pod(exited(3_600))], {}, undefined],
    ['old restarts of a container that is not ready are none', [pod(running(5, false))], {}, undefined],
    ['a crash loop lasts through a restart, in the same words', [pod(running(5, true))], { earlier }, earlier.message],
    ['it ends when the container has stayed up', [pod(running(31, true))], { earlier }, undefined],
    [
      'or has done its work as an init container',
      [pod(exited(1, 0, true), 60, 'initContainerStatuses')],
      { earlier },
      undefined,
    ],
    ['a Job counts its own crashes', [pod(waiting('CrashLoopBackOff', 5))], { mayCrash: true }, undefined],
    [
      'a Pod that is being deleted does not count',
      [pod(exited(2), 60, undefined, { deletionTimestamp: ago(1) })],
      {},
      undefined,
    ],
    ['a pull may fail briefly', [pod(waiting('ImagePullBackOff'), 29)], {}, undefined],
    ['but not for long', [pod(waiting('ErrImagePull'))], {}, 'container web is in ImagePullBackOff (image web:1)'],
    ['a slow start is no trouble', [pod(waiting('ContainerCreating'))], {}, undefined],
    [
      'a missing Secret is named',
      [pod(waiting('CreateContainerConfigError', 0, 'secret "db" not found'))],
      {},
      'container web is in CreateContainerConfigError (secret "db" not found)',
    ],
    [
      "a runtime's words are not repeated",
      [pod(waiting('CreateContainerError'))],
      {},
      'container web is in CreateContainerError',
    ],
    ['a Pod may wait for a node briefly', [unscheduled(10)], {}, undefined],
    ['and is then told of', [unscheduled(60)], {}, 'a Pod cannot be scheduled (0/3 nodes)'],
    ['a crash is worse', [unscheduled(60), pod(waiting('CrashLoopBackOff', 3))], {}, CRASH],
  ])('%s', (_promise, pods, more, expected) => {
    expect(troubleOf(pods, { now, earlier: undefined, mayCrash: false, ...more })?.message).toBe(expected);
  });
});

describe("a direct member's stored verdict", () => {
  const JOBS = { group: 'batch', version: 'v1', resource: 'jobs', kind: 'Job', hasStatus: true };
  const entry = { ref: refTo(JOBS, 'shop', 'once'), uid: 'run-2', manifest: { hash: 'new' } };
  const stored = (more: Json) => healthFeedback({ ...HEALTHY, since: ago(0), content: 'new', uid: 'run-2', ...more });

  test.each<[string, Json, string]>([
    ['counts for its content and its run', { values: stored({}) }, 'Healthy'],
    ['not for the next run', { values: stored({ uid: 'run-1' }) }, 'NotApplied'],
    ['not for other content', { values: stored({ content: 'old' }) }, 'NotReported'],
    [
      'not before this generation is applied, as after an edit and its undoing',
      { values: stored({}), applied: new Set() },
      'NotApplied',
    ],
    ['not in words of a later release', { values: stored({ state: 'Splendid' }) }, 'NotReported'],
    ['not if it is damaged', { values: [null, { name: 'health.state' }] }, 'NotReported'],
    ['not on an unreachable cluster', { values: stored({}), unreachable: 'down' }, 'Unreachable'],
  ])('%s', (_promise, { values, applied = 'all', unreachable }, reason) => {
    const health = healthReportsIn({ resourceStatus: { manifests: [{ statusFeedback: { values } }] } } as Json);
    const cluster = () => ({ options: { 'bindery.dev/delivery': 'direct' }, unreachable });
    const caches = { cluster, catalog: { find: () => JOBS }, profiles: NO_PROFILES };
    expect(objectHealth(caches as Json, { work: { applied, health }, entry } as Json).reason).toBe(reason);
  });
});

describe("the policy's condition", () => {
  const ref = refTo({ group: 'apps', resource: 'deployments' }, 'shop', 'web');
  const outcomeOf = (clusters: Record<string, [string, Json]>, isSynced = true) =>
    healthOutcome(
      { clusters: new Map(Object.entries(clusters).map(([name, [state]]) => [name, state as Json])), isSynced },
      (name) => ({
        ref,
        health: clusters[name]![1],
      }),
    );
  const crash = failed('CrashLoopBackOff', 'it crashes');

  test('gives the worst causes first, each with its clusters', () => {
    const { condition, fields } = outcomeOf({
      a: ['upToDate', HEALTHY],
      b: ['pending', HEALTHY],
      c: ['upToDate', unknown('NoRule', 'no rule')],
      d: ['upToDate', crash],
      e: ['failing', crash],
    });
    expect(condition).toMatchObject({ status: 'False', reason: 'Failed' });
    expect(condition.message).toBe(
      'Clusters d, e: deployments.apps shop/web: it crashes. Cluster c: deployments.apps shop/web: no rule. ' +
        'Cluster b: the latest content is not applied yet. Clusters: 1 healthy, 1 progressing, 2 failed, 1 unknown.',
    );
    expect(fields?.health).toEqual({ healthy: 1, progressing: 1, failed: 2, unknown: 1 });
  });

  test('keeps its counts however many long causes there are', () => {
    const many = Array.from({ length: 500 }, (_, index) => [
      `c${index}`,
      ['upToDate', failed('Stalled', `${index}`.repeat(600))],
    ]);
    const { message } = outcomeOf(Object.fromEntries(many)).condition;
    expect(message.length).toBeLessThan(1_000);
    expect(message).toMatch(/500 failed, 0 unknown\.$/);
  });

  test('is never true without a cluster, or while the policy is not synced', () => {
    expect(outcomeOf({}).condition).toMatchObject({ status: 'Unknown', reason: 'NoClusters' });
    expect(outcomeOf({ a: ['upToDate', HEALTHY] }, false).condition).toMatchObject({
      status: 'Unknown',
      reason: 'NotSynced',
    });
  });

  test.each<[string, Json, Json, string | undefined]>([
    ['a rollout sends no Event', HEALTHY, progressing('RollingOut', 'soon'), undefined],
    ['a failure does', HEALTHY, crash, 'Unhealthy'],
    ['but not again', crash, crash, undefined],
    ['unless its cause is new', crash, failed('Stalled', 'stalled'), 'Unhealthy'],
    ['not knowing is not its end', crash, unknown('Unreachable', 'down'), undefined],
    ['recovery is', crash, HEALTHY, 'NoLongerFailed'],
  ])('%s', (_promise, before, after, reason) => {
    const [old, next] = [before, after].map((health) => outcomeOf({ a: ['upToDate', health] }));
    expect(next!.eventFor(old!.condition)?.reason).toBe(reason);
  });
});
