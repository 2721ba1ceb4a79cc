// The next state of one policy's rollout. It is a pure function: every timer is in the state, so whoever is given the
// same state and facts decides the same, and asking again changes nothing.
import type { RolloutState } from '../../api/policy-state.js';
import { numberInName } from '../../model/revision/names.js';
import { advance } from './advance.js';
import { deadlineOf, isChecking, observe, timersOf } from './cluster-progress.js';
import { Draft } from './draft.js';
import { isRejected, withRejection } from './history.js';
import type { RolloutDecision, RolloutInput } from './input.js';
import { begin, fail, followRollback, reportComplete } from './phases.js';
import { overtakenUndo, REVISION_LOST, undoTarget, whyNoRetry } from './requests.js';

export type { RolloutCluster, RolloutDecision, RolloutInput, Step } from './input.js';

export function decideRollout(input: RolloutInput): RolloutDecision {
  const draft = new Draft(input, input.state ?? firstState(input));
  const { state } = draft;
  answerRequest(draft);
  followEdit(draft);
  if (!state.paused) state.rebuilt = undefined;
  admitJoiners(draft);
  if (state.revision !== undefined) run(draft, state.revision);
  if (state.phase === 'RollingBack') followRollback(draft);
  return { ...draft.finish(), wakeAt: nextTimer(draft) };
}

function firstState({ baseline, now }: RolloutInput): RolloutState {
  const empty = { passedStages: [], clusters: {} };
  if (baseline === undefined) {
    const message = "The first revision of the policy's objects is being stored.";
    return { ...empty, phase: 'Progressing', reason: 'AwaitingRevision', message, history: [] };
  }
  const time = new Date(now).toISOString();
  const message = 'It was delivered before the policy had a strategy.';
  return {
    ...empty,
    revision: baseline,
    stable: baseline,
    phase: 'Complete',
    reason: 'Complete',
    message,
    history: [{ revision: baseline, startedAt: time, endedAt: time, outcome: 'Complete', message }],
  };
}

function answerRequest(draft: Draft): void {
  const { state, input } = draft;
  const { request, revision } = state;
  // An undo just after an edit is meant for that edit, which the state that it was made from does not have yet.
  if (request?.action === 'undo' && input.isSettling && newEdit(draft) === undefined) return;
  state.request = undefined;
  const refuse = (why: string): void => {
    draft.step('RequestRefused', `Cannot ${request?.action ?? ''}. ${why}`);
  };
  if (request?.action === 'undo') {
    const found = undoTarget(state, request.revision);
    const edit = newEdit(draft);
    if (edit !== undefined) refuse(overtakenUndo(edit));
    else if ('problem' in found) refuse(found.problem);
    else if (!input.exists(found.revision)) refuse(`Revision ${found.revision} no longer exists.`);
    else begin(draft, found.revision, 'RolloutUndone', `An undo starts revision ${found.revision} at the first stage.`);
  } else if (request?.action === 'retry') {
    const problem = whyNoRetry(state, request.revision);
    if (problem !== undefined) refuse(problem);
    if (problem !== undefined || revision === undefined) return;
    Object.assign(state, withRejection(state, revision, false));
    begin(draft, revision, 'RolloutRetried', `Revision ${revision} is tried again.`, state.phase === 'Halted');
  }
}

function newEdit({ state, input: { latest } }: Draft): string | undefined {
  if (latest === undefined || latest === state.latest) return undefined;
  // A replica whose cache is behind must not take an old revision for an edit.
  return state.latest !== undefined && numberInName(latest) < numberInName(state.latest) ? undefined : latest;
}

function followEdit(draft: Draft): void {
  const { state } = draft;
  const latest = newEdit(draft);
  if (latest === undefined) return;
  state.latest = latest;
  if (latest === state.revision) state.pinned = undefined;
  else begin(draft, latest, 'RolloutStarted', `Revision ${latest} starts at the first stage.`);
}

function admitJoiners(draft: Draft): void {
  const { state, records, input, stages } = draft;
  const { stable } = state;
  // A rebuilt state only guesses which revision is stable.
  if (stable === undefined || state.rebuilt || !input.exists(stable)) return;
  for (const { name: stage, clusters } of stages) {
    const hasBegun = stage === state.stage && clusters.some(({ name }) => records.get(name)?.startedAt !== undefined);
    for (const { name } of clusters) {
      if (!records.has(name)) draft.target(name, stable).late = hasBegun || undefined;
    }
  }
}

function run(draft: Draft, revision: string): void {
  const { state, input } = draft;
  const wasLost = state.reason === REVISION_LOST;
  const isComplete =
    state.phase === 'Complete' ||
    (wasLost && revision === state.stable && state.history.at(-1)?.outcome === 'Complete');
  if (!isComplete && !wasLost && state.phase !== 'Progressing' && state.phase !== 'Paused') return;
  const exists = input.exists(revision);
  if (isComplete) forgetSkips(draft);
  else watch(draft, exists && !state.paused);

  if (!exists) reportLoss(draft, revision);
  else if (isComplete) reportComplete(draft);
  else if (state.paused) reportPause(draft, revision);
  else proceed(draft, revision);
}

function watch(draft: Draft, isRunning: boolean): void {
  const { state, stages } = draft;
  // An edit of the strategy can put a stage before those that have passed. They then have to wait for it.
  const next = stages.findIndex(({ name }) => !state.passedStages.includes(name));
  state.passedStages = (next < 0 ? stages : stages.slice(0, next)).map(({ name }) => name);
  state.stage = stages[next]?.name;
  if (!isRunning) state.blockedSince = undefined;
  for (const stage of stages) {
    for (const cluster of stage.clusters) observe(draft, stage, cluster, isRunning);
  }
}

function proceed(draft: Draft, revision: string): void {
  const { state, input } = draft;
  if (state.phase !== 'Progressing') {
    draft.report('Progressing', 'Progressing', `The rollout of revision ${revision} goes on.`);
    draft.step('RolloutResumed', state.message);
  }
  if (isRejected(state, revision)) {
    fail(draft, revision, { reason: 'Rejected', what: 'the same content has failed before', blamesContent: true });
  } else if (!input.clusters.some(isChecking)) {
    advance(draft, revision);
  }
}

function forgetSkips({ input, records }: Draft): void {
  for (const { name, reachable } of input.clusters) {
    const record = records.get(name);
    if (reachable && record?.outcome === 'Skipped') record.outcome = undefined;
  }
}

function reportLoss(draft: Draft, revision: string): void {
  const isNews = draft.state.reason !== REVISION_LOST;
  const message =
    `Revision ${revision} is lost, so every cluster stays as it is. ` +
    'Restore the Revision and its RevisionChunks, or make another edit.';
  draft.report('Halted', REVISION_LOST, message);
  if (isNews) draft.step('RolloutHalted', message);
}

function reportPause(draft: Draft, revision: string): void {
  const { state, input } = draft;
  const isNews = state.phase !== 'Paused';
  const why = state.rebuilt
    ? 'The PolicyState was lost, and is rebuilt from what the clusters hold. It no longer knows what failed or was undone. '
    : '';
  const message = `${why}The rollout of revision ${revision} is paused. Run bindery rollout resume ${input.policy}.`;
  draft.report('Paused', state.rebuilt ? 'StateRebuilt' : 'Paused', message);
  if (isNews) draft.step('RolloutPaused', message);
}

function nextTimer({ state, stages, records, input }: Draft): number | undefined {
  const timers = stages.flatMap((stage) =>
    stage.clusters.flatMap((cluster) => {
      const record = records.get(cluster.name);
      return record ? timersOf(record, stage, cluster, input) : [];
    }),
  );
  timers.push(deadlineOf({ waitingSince: state.blockedSince }, input));
  const soonest = timers.reduce((least, at) => (at > input.now && at < least ? at : least), Infinity);
  return soonest === Infinity ? undefined : soonest;
}
