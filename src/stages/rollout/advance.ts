// Takes a running rollout through its stages, as far as the facts allow.
import { concurrencyOf } from '../../model/rollout/strategy.js';
import { formatDuration } from '../../util/duration.js';
import { count } from '../../util/text.js';
import {
  failureOf,
  having,
  inOrder,
  isUndecided,
  isUnreachable,
  namesOf,
  overAllowance,
  whyNoSkip,
  type Obstacle,
  type Wait,
} from './allowances.js';
import { deadlineOf, observe } from './cluster-progress.js';
import type { Draft, RolloutStage } from './draft.js';
import type { RolloutCluster } from './input.js';
import { complete, fail } from './phases.js';

export function advance(draft: Draft, revision: string): void {
  const { state, stages } = draft;
  for (const stage of stages.slice(state.passedStages.length)) {
    state.stage = stage.name;
    const obstacle = overAllowance(draft) ?? runStage(draft, stage, revision);
    if (obstacle) {
      stopAt(draft, revision, obstacle);
      return;
    }
    state.passedStages = [...state.passedStages, stage.name];
    state.blockedSince = undefined;
  }
  // An edit of the strategy can leave no stage to run.
  const obstacle = overAllowance(draft);
  if (obstacle) stopAt(draft, revision, obstacle);
  else complete(draft, revision);
}

/** Undefined once the stage has passed. */
function runStage(draft: Draft, stage: RolloutStage, revision: string): Obstacle | undefined {
  const { input, state } = draft;
  const { name, clusters } = stage;
  const hasBegun = having(draft, clusters, ({ startedAt }) => startedAt !== undefined).length > 0;
  if (clusters.length === 0) return pass(draft, stage, 'it matches no cluster');
  const haveIt = having(draft, clusters, (record) => record.revision === revision);
  if (revision === state.stable && !hasBegun && haveIt.length === clusters.length) {
    return pass(draft, stage, 'its clusters have this stable revision already');
  }
  if (stage.approval && !input.approvals.some((each) => each.revision === revision && each.stage === name)) {
    return { reason: 'AwaitingApproval', what: `waits for approval: run bindery rollout approve ${input.policy}` };
  }

  const members = membersOf(draft, stage);
  const ready = inOrder(having(draft, members, ({ startedAt }) => !startedAt).filter(({ reachable }) => reachable));
  if (!hasBegun && ready.length > 0) {
    const message = `Revision ${revision} begins stage ${name}, of ${count(clusters.length, 'cluster')}.`;
    draft.step('StageStarted', message, { stage: name });
  }
  // Those that have the revision already, as after a retry, are judged before any more are given it.
  for (const cluster of having(draft, ready, (record) => record.revision === revision)) {
    start(draft, stage, cluster, revision);
  }
  const obstacle = overAllowance(draft);
  if (obstacle) return obstacle;
  const free = concurrencyOf(stage) - inProgress(draft, members).length;
  const next = having(draft, ready, ({ startedAt }) => !startedAt).slice(0, Math.max(0, free));
  update(draft, stage, next, revision);
  return judgeStage(draft, stage, members);
}

function judgeStage(draft: Draft, stage: RolloutStage, members: readonly RolloutCluster[]): Obstacle | undefined {
  const passed = having(draft, members, ({ outcome }) => outcome === 'Passed');
  const tally = `${passed.length} of ${count(members.length, 'cluster')} passed`;
  const busy = inProgress(draft, members);
  const unhealthy = having(draft, busy, ({ healthySince }) => healthySince === undefined);
  if (unhealthy.length > 0) {
    return { reason: 'Progressing', what: `waits for ${namesOf(unhealthy)} to be healthy; ${tally}` };
  }
  if (busy.length > 0) {
    return { reason: 'Soaking', what: `soaks for ${formatDuration(stage.soakMs)} on ${namesOf(busy)}; ${tally}` };
  }
  const unreachable = having(draft, members, isUndecided);
  if (passed.length === 0) {
    // No allowance lets a revision out of a stage in which it has worked nowhere.
    if (unreachable.length === 0) return failureOf(draft, members);
    return { reason: 'ClustersUnreachable', what: `cannot reach ${namesOf(unreachable)}, and no other has passed` };
  }
  const refusal = whyNoSkip(draft, unreachable);
  if (refusal) return refusal;
  skip(draft, stage, unreachable);
  return pass(draft, stage, tally);
}

/** Clusters that joined late take part only if the stage could not pass without them. */
function membersOf(draft: Draft, { clusters }: RolloutStage): readonly RolloutCluster[] {
  const members = having(draft, clusters, ({ late }) => !late);
  if (!members.every(isUnreachable) || having(draft, members, ({ outcome }) => outcome === 'Passed').length > 0) {
    return members;
  }
  for (const { name } of clusters) delete draft.records.get(name)?.late;
  return clusters;
}

/** An unreachable cluster takes up none of the concurrency. */
function inProgress(draft: Draft, members: readonly RolloutCluster[]): RolloutCluster[] {
  const started = having(draft, members, (record) => record.startedAt !== undefined && isUndecided(record));
  return started.filter(({ reachable }) => reachable);
}

function start(draft: Draft, stage: RolloutStage, cluster: RolloutCluster, revision: string): void {
  draft.target(cluster.name, revision).startedAt = draft.time;
  observe(draft, stage, cluster, true);
}

function update(draft: Draft, stage: RolloutStage, clusters: readonly RolloutCluster[], revision: string): void {
  if (clusters.length === 0) return;
  for (const cluster of clusters) start(draft, stage, cluster, revision);
  const message = `Revision ${revision} goes to ${namesOf(clusters)}, of stage ${stage.name}.`;
  draft.step('ClustersUpdated', message, { stage: stage.name });
}

function skip(draft: Draft, { name: stage }: RolloutStage, clusters: readonly RolloutCluster[]): void {
  if (clusters.length === 0) return;
  for (const { name } of clusters) {
    const record = draft.records.get(name);
    if (record) record.outcome = 'Skipped';
  }
  const message = `Stage ${stage} skips what it cannot reach, to catch up later: ${namesOf(clusters)}.`;
  draft.step('ClustersSkipped', message, { stage });
}

function pass(draft: Draft, { name: stage }: RolloutStage, why: string): undefined {
  draft.step('StagePassed', `Revision ${draft.state.revision ?? ''} has passed stage ${stage}: ${why}.`, { stage });
  return undefined;
}

function stopAt(draft: Draft, revision: string, obstacle: Obstacle): void {
  const { state, input } = draft;
  if ('blamesContent' in obstacle) {
    fail(draft, revision, obstacle);
    return;
  }
  reportWait(draft, revision, obstacle);
  if (input.now >= deadlineOf({ waitingSince: state.blockedSince }, input)) {
    const what = `after ${formatDuration(input.strategy.progressDeadlineMs)} it still ${obstacle.what}`;
    fail(draft, revision, { reason: obstacle.reason, what, blamesContent: false });
  } else if (overAllowance(draft) === undefined) {
    catchUp(draft, revision);
  }
}

function reportWait(draft: Draft, revision: string, { reason, what }: Wait): void {
  const { state, input, time } = draft;
  const { stage } = state;
  const message = `Revision ${revision}${stage === undefined ? '' : `, at stage ${stage},`} ${what}.`;
  draft.report('Progressing', reason, message);
  if (reason === 'AwaitingApproval' && message !== input.state?.message) draft.step(reason, message, { stage });
  if (reason !== 'ClustersUnreachable') {
    state.blockedSince = undefined;
  } else if (state.blockedSince === undefined) {
    state.blockedSince = time;
    draft.step(reason, message, { stage });
  }
}

/** Gives the revision to the clusters that have joined, or come back to, a stage that has passed. */
function catchUp(draft: Draft, revision: string): void {
  for (const stage of draft.stages.slice(0, draft.state.passedStages.length)) {
    const behind = having(draft, stage.clusters, (record) => record.revision !== revision);
    const reachable = behind.filter((cluster) => cluster.reachable);
    update(draft, stage, reachable, revision);
  }
}
