// How a rollout begins, and the three ways in which it ends: complete, halted or rolled back.
import type { HistoryEntry } from '../../api/policy-state.js';
import { deadlineOf, isChecking } from './cluster-progress.js';
import type { Draft } from './draft.js';
import { digestOf, withRejection } from './history.js';
import type { RolloutCluster, StepReason } from './input.js';

export interface Failure {
  readonly reason: string;
  /** A clause that says what happened. */
  readonly what: string;
  /** False if the rollout only failed to find out. Such content is neither refused nor rolled back. */
  readonly blamesContent: boolean;
  /** The one that failed, which may be of a stage that had passed. */
  readonly cluster?: RolloutCluster;
}

/** Starts at the first stage, and changes no target. With `keepsPassed`, a cluster that has passed need not soak again. */
export function begin(draft: Draft, revision: string, reason: StepReason, message: string, keepsPassed = false): void {
  const { state, records, stages, time } = draft;
  endAttempt(draft, 'Superseded');
  state.history.push({ revision, startedAt: time, outcome: 'Progressing' });
  state.revision = revision;
  state.pinned = revision !== state.latest || undefined;
  state.stage = stages[0]?.name;
  state.passedStages = [];
  state.failure = state.blockedSince = undefined;
  for (const [name, record] of records) {
    if (!keepsPassed || record.outcome !== 'Passed') draft.target(name, record.revision);
  }
  draft.report('Progressing', 'Progressing', message);
  draft.step(reason, message);
}

/** Every cluster gets the revision, so that one that was skipped catches up as soon as it is back. */
export function complete(draft: Draft, revision: string): void {
  const { state, records, input } = draft;
  endAttempt(draft, 'Complete');
  state.stable = revision;
  state.stage = undefined;
  for (const { name, reachable } of input.clusters) {
    const { outcome, cause } = records.get(name) ?? {};
    const isBack = reachable && outcome === 'Skipped';
    Object.assign(draft.target(name, revision), { outcome: isBack ? undefined : outcome, cause });
  }
  reportComplete(draft);
  draft.step('RolloutComplete', state.message);
}

export function reportComplete(draft: Draft): void {
  const { revision = '', latest = '', pinned } = draft.state;
  const pin = pinned ? ` An undo has pinned it in place of ${latest}, until the next edit.` : '';
  draft.report('Complete', 'Complete', `Revision ${revision} has passed every stage.${pin}`);
}

export function fail(draft: Draft, revision: string, { reason, what, blamesContent, cluster }: Failure): void {
  const { state, records, input, time, stages } = draft;
  const at = stages.findIndex(({ clusters }) => clusters.some(({ name }) => name === cluster?.name));
  if (at >= 0 && at < state.passedStages.length)
    Object.assign(state, { stage: stages[at]?.name, passedStages: state.passedStages.slice(0, at) });
  const { stable, stage } = state;
  const failure = `Revision ${revision} stopped${stage === undefined ? '' : ` at stage ${stage}`}: ${what}.`;
  const wantsRollback = input.strategy.onFailure === 'Rollback';
  const obstacle = wantsRollback ? whyNoRollback(draft, blamesContent) : undefined;
  state.failure = failure;
  state.blockedSince = undefined;
  // To refuse the stable content would leave the user no known way back.
  if (blamesContent && digestOf(revision) !== digestOf(stable ?? '')) {
    Object.assign(state, withRejection(state, revision, true));
  }

  if (wantsRollback && obstacle === undefined && stable !== undefined) {
    endAttempt(draft, 'RolledBack', failure);
    for (const [name, { revision: target, outcome, cause }] of records) {
      const waitingSince = target === stable ? undefined : time;
      Object.assign(draft.target(name, stable), { waitingSince }, outcome === 'Failed' && { outcome, cause });
    }
    state.passedStages = [];
    draft.report('RollingBack', reason, `${failure} The clusters are returning to ${stable}.`);
    draft.step('RollingBack', state.message, { stage });
    return;
  }
  endAttempt(draft, 'Halted', failure);
  for (const [name, { revision: target, startedAt, outcome, cause }] of records) {
    Object.assign(draft.target(name, target), { startedAt, outcome, cause });
  }
  const stays =
    obstacle === undefined ? 'The clusters stay as they are.' : `Nothing is rolled back, since ${obstacle}.`;
  draft.report('Halted', reason, `${failure} ${stays} ${nextSteps(draft)}`);
  draft.step('RolloutHalted', state.message, { stage });
}

/** A rollback is over once the reachable clusters that it touched hold the stable revision, and have acted on it. */
export function followRollback(draft: Draft): void {
  const { state, records, input } = draft;
  const isBack = (cluster: RolloutCluster): boolean => {
    const record = records.get(cluster.name);
    if (record?.waitingSince === undefined) return true;
    if (isChecking(cluster)) return false;
    const hasSettled = cluster.health.state !== 'Progressing' || input.now >= deadlineOf(record, input);
    return !cluster.reachable || (draft.holdsTarget(cluster) && hasSettled);
  };
  if (!input.clusters.every(isBack)) return;
  for (const record of records.values()) record.waitingSince = undefined;
  const message = `${state.failure ?? ''} It was rolled back to ${state.stable ?? ''}. ${nextSteps(draft)}`;
  draft.report('RolledBack', state.reason, message);
  draft.step('RolledBack', message, { stage: state.stage });
}

function whyNoRollback({ state: { stable, revision }, input }: Draft, blamesContent: boolean): string | undefined {
  if (!blamesContent) return 'nothing shows that the revision is at fault';
  if (stable === undefined) return 'there is no stable revision';
  if (stable === revision) return 'this is the stable revision';
  return input.exists(stable) ? undefined : `the stable revision ${stable} is lost`;
}

function nextSteps({ input }: Draft): string {
  return `Make another edit, or run bindery rollout retry ${input.policy}.`;
}

function endAttempt({ state, time }: Draft, outcome: HistoryEntry['outcome'], message?: string): void {
  const last = state.history.at(-1);
  if (last?.outcome === 'Progressing') Object.assign(last, { outcome, endedAt: time, message });
}
