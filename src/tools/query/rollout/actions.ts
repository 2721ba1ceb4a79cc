// What users can tell a rollout. Each action is checked against the stored state, and fails if that does not allow it.
import { setTimeout as delay } from 'node:timers/promises';
import { apiVersionOf } from '../../../api/identity.js';
import { POLICY_STATES, type RolloutRequest, type RolloutState } from '../../../api/policy-state.js';
import { APPROVALS } from '../../../api/rollout.js';
import { POLICIES } from '../../../api/well-known.js';
import type { KubeClient } from '../../../kube/client.js';
import { ignoring } from '../../../kube/errors.js';
import { numberInName } from '../../../model/revision/names.js';
import { overtakenUndo, undoTarget, whyNoRetry } from '../../../stages/rollout/requests.js';
import { quote } from '../../../util/text.js';
import { isMeant, needs, readRollout } from './access.js';

export interface Order {
  readonly wds: KubeClient;
  readonly policy: string;
  readonly dryRun: boolean;
}

export interface Outcome {
  readonly revision?: string | undefined;
  readonly stage?: string;
  /** The name of the Approval that was created. */
  readonly approval?: string;
  /** False if it was so already. */
  readonly changed: boolean;
  readonly warnings: readonly string[];
}

const MOST_TRIES = 20;
const ANSWER_MS = 5_000;
const POLL_MS = 50;
// The server cuts a longer prefix, perhaps after a dot, which no name may have before its dash.
const LONGEST_PREFIX = 57;

/** The Approval names the revision that was read, so it cannot let a later one through. */
export async function approve(order: Order, expected: { revision?: string; stage?: string }): Promise<Outcome> {
  const { wds, policy: name, dryRun } = order;
  const { policy, state } = await readRollout(wds, name);
  const { reason, revision, stage, message } = state;
  if (reason !== 'AwaitingApproval' || revision === undefined || stage === undefined) {
    throw new Error(`No stage of policy ${name} waits for approval. ${message}`);
  }
  if (!isMeant(revision, expected.revision ?? revision) || stage !== (expected.stage ?? stage)) {
    throw new Error(`Nothing is approved: it is revision ${revision} that waits, for stage ${stage}.`);
  }
  const outcome = { revision, stage, changed: true, warnings: pauseWarnings(name, state) };
  if (dryRun) return outcome;
  const generateName = `${`${name}-${numberInName(revision)}-${stage}`.slice(0, LONGEST_PREFIX).replace(/[-.]+$/, '')}-`;
  const owner = { apiVersion: apiVersionOf(POLICIES), kind: POLICIES.kind, name, uid: policy.metadata.uid };
  const { metadata } = await wds
    .create(APPROVALS, undefined, {
      apiVersion: apiVersionOf(APPROVALS),
      kind: APPROVALS.kind,
      metadata: { generateName, ownerReferences: [owner] },
      spec: { policy: name, revision, stage },
    })
    .catch(needs('create', APPROVALS));
  return { ...outcome, approval: metadata.name };
}

export async function setPaused(order: Order, paused: boolean): Promise<Outcome> {
  const isSo = (state: RolloutState): boolean => (state.paused ?? false) === paused;
  const state = await patchState(order, (found) => (isSo(found) ? undefined : { paused: paused || null }));
  const warnings = paused && state.phase === 'RollingBack' ? ['A pause does not stop the rollback.'] : [];
  return { revision: state.revision, changed: !isSo(state), warnings };
}

/** As with kubectl, revision 0 is the previous one. */
export function undo(order: Order, to = '0'): Promise<Outcome> {
  return ask(order, (state) => {
    const known = [state.stable, state.latest, ...state.history.map(({ revision }) => revision)];
    const named = to === '0' ? undefined : (known.find((each) => each !== undefined && isMeant(each, to)) ?? to);
    const target = undoTarget(state, named);
    if ('problem' in target) throw new Error(`Cannot undo policy ${order.policy}. ${target.problem}`);
    return { action: 'undo', revision: target.revision };
  });
}

export function retry(order: Order): Promise<Outcome> {
  return ask(order, (state) => {
    const problem = whyNoRetry(state);
    if (problem !== undefined) throw new Error(`Cannot retry policy ${order.policy}. ${problem}`);
    return { action: 'retry', revision: state.revision };
  });
}

/** Stores a request, and waits a moment for the controller, which may still refuse it, as for a revision that is lost. */
async function ask(order: Order, requestFor: (state: RolloutState) => RolloutRequest): Promise<Outcome> {
  const { wds, policy, dryRun } = order;
  const before = await patchState(order, (state) => ({ request: requestFor(state) }));
  const { action, revision = '' } = requestFor(before);
  const outcome = { revision, changed: true, warnings: pauseWarnings(policy, before) };
  if (dryRun) return outcome;
  const attempts = ({ history }: RolloutState): string[] =>
    history.flatMap((entry) => (entry.revision === revision ? entry.startedAt : []));
  for (const deadline = performance.now() + ANSWER_MS; performance.now() < deadline; await delay(POLL_MS)) {
    const { state } = await readRollout(wds, policy);
    if (attempts(state).some((time) => !attempts(before).includes(time))) return outcome;
    if (state.request !== undefined) continue;
    if (action === 'undo' && state.latest !== undefined && state.latest !== before.latest)
      throw new Error(`Cannot undo policy ${policy}. ${overtakenUndo(state.latest)}`);
    throw new Error(
      `The controller has refused to ${action} policy ${policy} with revision ${quote(revision)}. ` +
        `The Events in "kubectl describe bindingpolicy ${policy}" say why.`,
    );
  }
  const unanswered = `The request is stored, but not answered yet; see "bindery rollout status ${policy}".`;
  return { ...outcome, warnings: [...outcome.warnings, unanswered] };
}

/** Resolves to the state that was patched. The controller writes it too, so after a conflict it is judged afresh. */
async function patchState(order: Order, patchFor: (state: RolloutState) => object | undefined): Promise<RolloutState> {
  const { wds, policy: name, dryRun } = order;
  for (let tries = 0; tries < MOST_TRIES; tries += 1) {
    const { state, resourceVersion } = await readRollout(wds, name);
    const rollout = patchFor(state);
    if (rollout === undefined || dryRun) return state;
    const patched = await wds
      .mergePatch(POLICY_STATES, { name }, { metadata: { resourceVersion }, spec: { rollout } })
      .catch(needs('patch', POLICY_STATES))
      .catch(ignoring(409));
    if (patched) return state;
  }
  throw new Error(`PolicyState ${name} changed during each of ${MOST_TRIES} tries, so nothing was done. Try again.`);
}

function pauseWarnings(policy: string, { paused }: RolloutState): string[] {
  return paused ? [`The rollout is paused, so no cluster changes until "bindery rollout resume ${policy}".`] : [];
}
