// A rollout, judged against the hub's present objects. Its stored state can be a moment behind an edit.
import { SUSPEND } from '../../../api/marks.js';
import type { RolloutState } from '../../../api/policy-state.js';
import type { Caches } from '../../../cache/caches.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { hasDigest } from '../../../model/revision/names.js';
import { digestOf } from '../../../stages/rollout/history.js';
import { REVISION_LOST } from '../../../stages/rollout/requests.js';
import type { RolloutView } from '../../../stages/rollout/view.js';
import { rightsLacked } from './access.js';
import { hasFailed, reportOf, viewOf, type RolloutReport } from './report.js';

export interface RolloutProgress extends RolloutReport {
  /** The revision is everywhere and healthy, and the hub has no later edit. */
  readonly done: boolean;
  /** Why the hub's present content has failed, if it has. */
  readonly stopped?: string | undefined;
  /** Why that content will reach no further cluster until somebody acts: it has failed, or an undo has set it aside. */
  readonly withheld?: string | undefined;
  /** What the stored state does not show. */
  readonly outstanding: readonly string[];
}

/** How far the hub's present objects have got, whatever their revision. */
export interface Delivery {
  /** Whether they are all applied everywhere, and healthy. */
  readonly isComplete: () => boolean;
  /** What is wrong with the policy, or could not be read. */
  readonly problems: readonly string[];
  /** The digest that a revision of them would have. It is asked only where it matters, since it takes every body. */
  readonly digest: () => string | undefined;
}

const UNCUT = 'The hub has an edit that is in no revision yet.';
const SUSPENDED = `The policy is suspended, so its rollout stands still. Take off its ${SUSPEND} annotation.`;
const NOT_THERE = `Not every cluster has the hub's present objects, and is healthy; "bindery status" says more.`;

/** Undefined if the policy is not staged, or the user may not read its rollout. */
export function rolloutProgress(
  caches: Caches,
  policy: CompiledPolicy,
  delivery: Delivery,
): RolloutProgress | undefined {
  const view = rightsLacked(caches.rollouts.caches) === undefined ? viewOf(caches, policy) : undefined;
  if (view === undefined) return undefined;
  const progress = judgeRollout(view, delivery);
  if (progress.done) return progress;
  // Only the controller knows of some obstacles, such as a revision that it cannot store.
  const reported = caches.policies.items.get(policy.name)?.status?.errors ?? [];
  const lines = [...progress.outstanding, ...(policy.guards.suspended ? [SUSPENDED] : []), ...reported];
  return { ...progress, outstanding: [...new Set(lines)].filter((line) => !line.includes(view.message)) };
}

export function judgeRollout(view: RolloutView, { isComplete, problems, digest }: Delivery): RolloutProgress {
  const { phase, reason, message, state } = view;
  const report = reportOf(view);
  const outstanding = [...problems];
  if (state === undefined || phase === 'Frozen') return { ...report, done: false, outstanding };
  if (state.request !== undefined) {
    const unanswered = `The controller has not answered the request to ${state.request.action} yet.`;
    return { ...report, done: false, outstanding: [...outstanding, unanswered] };
  }
  const isFailed = hasFailed(phase) && reason !== REVISION_LOST;
  if (!isFailed && !state.pinned) {
    const done = view.done && isComplete();
    if (view.done && !done && outstanding.length === 0) outstanding.push(NOT_THERE);
    return { ...report, done, outstanding };
  }
  // The clusters are not meant to have the hub's content, so they cannot tell whether the state is about it.
  const present = digest();
  if (present === undefined || !hasDigest(state.latest, present)) {
    return { ...report, done: false, outstanding: present === undefined ? outstanding : [...outstanding, UNCUT] };
  }
  const stopped = isFailed ? message : undefined;
  const done = view.done && problems.length === 0;
  return { ...report, done, stopped, withheld: stopped ?? whyPinned(state), outstanding };
}

function whyPinned({ revision = '', latest = '' }: RolloutState): string | undefined {
  if (digestOf(revision) === digestOf(latest)) return undefined;
  return `An undo has pinned revision ${revision}, so the hub's content, ${latest}, is not delivered. The next edit ends that.`;
}
