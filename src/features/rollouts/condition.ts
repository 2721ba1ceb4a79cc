import type { Condition } from '../../api/conditions.js';
import type { RolloutState } from '../../api/policy-state.js';
import type { Caches } from '../../cache/caches.js';
import type { ConditionSource } from '../../model/condition-source.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { RevisionHead } from '../../model/rollout/revision-source.js';
import { recordOf, rolloutIn } from '../../model/rollout/state.js';
import { wakeKey, type WakeKey } from '../../model/wake-keys.js';
import { isApplied, type Work } from '../../model/work/work.js';
import { NO_REVISION_YET, whyFrozen } from '../../stages/rollout/view.js';
import { someOf } from '../../util/text.js';

const TYPE = 'RolledOut';
const UNCUT = "The hub's latest edit is not in a revision yet.";

/** Announced when a cluster may have come to hold its target, or the rollout's actor has a new problem. */
export const progressKey = (policy: string): WakeKey => `rollout progress of ${policy}`;
/** Announced when the rollout has a new phase. */
export const phaseKey = (policy: string): WakeKey => `rollout phase of ${policy}`;

/** The condition `RolledOut`, and what keeps a staged policy from being `Ready`. */
export function rolloutConditions(caches: Caches, problemOf: (policy: string) => string | undefined): ConditionSource {
  const isStaged = ({ name }: CompiledPolicy): boolean => caches.policyIndex.staged.has(name);
  const headOf = ({ name }: CompiledPolicy): RevisionHead | 'unknown' => caches.revisions?.head(name) ?? 'unknown';
  const stateOf = (policy: CompiledPolicy): RolloutState | undefined => rolloutIn(caches.stateOf(policy));
  const holds = (policy: CompiledPolicy, cluster: string, revision: string | undefined): boolean => {
    const held = caches.revisions?.holds(policy.name, cluster);
    return typeof held === 'object' && held.revision === revision;
  };
  // A rollout that completes writes the works of every cluster, even of one that it could not reach.
  const hasArrived = (policy: CompiledPolicy, state: RolloutState, cluster: string): boolean =>
    holds(policy, cluster, state.revision) &&
    (recordOf(state, cluster)?.outcome === 'Passed' ||
      caches.works.inMailbox(policy.name, cluster).every(isAllApplied));
  const faultsOf = (policy: CompiledPolicy): string[] =>
    [whyFrozen(caches, policy), problemOf(policy.name)].filter((fault) => fault !== undefined);

  const conditionOf = (policy: CompiledPolicy, clusters: Iterable<string>): Condition => {
    const no = (reason: string, message: string): Condition => ({ type: TYPE, status: 'False', reason, message });
    const [[fault], state, head] = [faultsOf(policy), stateOf(policy), headOf(policy)];
    if (fault !== undefined) return no('Frozen', fault);
    const whyUncut = head === 'unknown' ? undefined : head.problem;
    if (state === undefined) return no('Pending', whyUncut ?? NO_REVISION_YET);
    const { phase, reason, message, revision } = state;
    if (phase !== 'Complete') return no(reason === 'AwaitingApproval' ? reason : phase, message);
    if (!isCut(head, state)) return no('Pending', whyUncut ?? UNCUT);
    const behind = [...clusters].filter((cluster) => !hasArrived(policy, state, cluster));
    if (behind.length > 0) return no('CatchingUp', `Revision ${revision} has yet to reach ${someOf(behind)}.`);
    return { type: TYPE, status: 'True', reason: state.pinned ? 'Pinned' : phase, message };
  };

  const whyNotReady = (policy: CompiledPolicy, cluster: string): string | undefined => {
    const state = stateOf(policy);
    if (state === undefined) return NO_REVISION_YET;
    if (!isCut(headOf(policy), state)) return UNCUT;
    const { latest } = state;
    if (holds(policy, cluster, latest)) return undefined;
    if (recordOf(state, cluster)?.revision === latest) return `Revision ${latest} is on its way there.`;
    return `It lacks revision ${latest}, which is the hub's content. See the RolledOut condition.`;
  };

  return {
    optionalTypes: [TYPE],
    wakeOn: (name) => [wakeKey.rollout(name), progressKey(name)],
    urgentOn: (name) => [phaseKey(name)],
    problems: (policy) => (isStaged(policy) ? faultsOf(policy) : []),
    waits: (policy, cluster) => {
      const message = isStaged(policy) ? whyNotReady(policy, cluster) : undefined;
      return message === undefined ? [] : [{ cluster, message, failed: false }];
    },
    outcome: ({ policy, clusters }, isLate) => {
      if (!isStaged(policy)) return undefined;
      const isLoading = (cluster: string): boolean => caches.revisions?.holds(policy.name, cluster) === 'unknown';
      const isUnknown = caches.stateOf(policy) === 'unknown' || headOf(policy) === 'unknown';
      // A restart must not make the conditions flicker.
      if ((isUnknown || [...clusters.keys()].some(isLoading)) && faultsOf(policy).length === 0 && !isLate())
        return 'unknown';
      // Each step has had its Event when it was stored.
      return { condition: conditionOf(policy, clusters.keys()), eventFor: () => undefined };
    },
  };
}

function isAllApplied(work: Work): boolean {
  return work.entries.every(({ ref }) => isApplied(work, ref.key));
}

function isCut(head: RevisionHead | 'unknown', state: RolloutState): boolean {
  return head !== 'unknown' && head.isCurrent && head.latest === state.latest;
}
