import { CREATED_BY, REMOVING } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { NAMESPACES } from '../api/well-known.js';
import { ApiError, ignoring, isConflict } from '../kube/errors.js';
import { failed, type ApplyContext, type Step } from './action.js';
import { disown, MAX_CONFLICTS, patchMetadata, readLive, type Attempt } from './attempt.js';
import { markApplied, misannotated, send, updateContent } from './converge.js';
import { mayRerun } from './decide-replacement.js';
import { desiredStateFor, parseManifest } from './desired.js';
import { isUpdatedBy } from './ownership.js';
import { noteRepair, repairBackoff } from './repairs.js';
import { rerun } from './replace.js';
import { appliedOf, newMarks } from './stamps.js';

/** Brings one object to its desired state, and writes nothing if it is in that state already. */
export async function ensure(attempt: Attempt): Promise<Step> {
  const { action, tracker } = attempt;
  if (action.strategy === 'readOnly') {
    const live = await readLive(attempt);
    return live ? { state: 'applied', live } : failed('Waiting', 'it is read-only, and does not exist');
  }
  // A new object costs one request: only if the create conflicts is it read.
  const isNew = tracker.read() === 'unseen' && !action.hasRun && attempt.memory.appliedHash === undefined;
  let live = isNew ? undefined : await readLive(attempt);
  for (let race = 1; ; race += 1) {
    try {
      return live ? await update(attempt, live) : await create(attempt);
    } catch (error) {
      const fieldConflict = error instanceof ApiError && error.details?.causes?.[0]?.reason === 'FieldManagerConflict';
      if (!isConflict(error) || fieldConflict || race === MAX_CONFLICTS) throw error;
      live = await readLive(attempt, true);
    }
  }
}

async function create(attempt: Attempt): Promise<Step> {
  const { action, memory, confirmed, target, address, rules } = attempt;
  if (action.hasRun) return { state: 'applied' };
  if (memory.appliedHash !== undefined) {
    // A replica with newer caches may have removed it on purpose, so the hub is read before it is put back.
    if (!confirmed) return repairBackoff(attempt) ?? { state: 'confirm' };
    noteRepair(attempt, 'it was deleted on the cluster');
  }
  const parsed = parseManifest(action);
  if (parsed.problem !== undefined) return misannotated(parsed.problem);
  const desired = desiredStateFor(attempt, parsed);
  try {
    return await send(attempt, desired);
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 404 && error.details?.kind === 'namespaces')) throw error;
  }
  const metadata = { name: address.namespace, annotations: { [CREATED_BY]: rules.owner } };
  const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata };
  await target.client.create(NAMESPACES, undefined, namespace).catch(ignoring(409));
  return send(attempt, desired);
}

/** Settles whose object it is, and then its content. */
async function update(attempt: Attempt, found: KubeObject): Promise<Step> {
  const { action, memory, rules, confirmed } = attempt;
  let live = found;
  // Another replica may have confirmed a removal and be about to delete. With the mark gone, its delete conflicts.
  if (live.metadata.annotations?.[REMOVING] !== undefined) {
    live = await patchMetadata(attempt, live, { annotations: { [REMOVING]: null } });
  }
  if (live.metadata.deletionTimestamp !== undefined && !action.hasRun) {
    memory.appliedHash ??= '';
    return failed('Waiting', 'it is being deleted, and will be made again once its finalizers let it go', live);
  }
  if (mayRerun(attempt, live)) return rerun(attempt, live);
  const marks = newMarks(attempt, live);
  if (marks) {
    if (!confirmed) return repairBackoff(attempt, live) ?? { state: 'confirm' };
    const isRival = memory.appliedHash === action.hash && appliedOf(live)?.owner !== rules.owner;
    if (isRival) noteRepair(attempt, 'another hub has adopted it');
    live = await patchMetadata(attempt, live, { annotations: marks });
  }
  const decision = decideUpdate(attempt, live);
  if (decision.action === 'accept') return markApplied(attempt, live);
  if (decision.action === 'conflict') return failed('Conflict', decision.why, live);
  // Only after the first apply, which would give every field of an object with no manager to a made-up one.
  if (decision.isOurs && rules.predecessor !== undefined && isUpdatedBy(rules.predecessor, live)) {
    live = await disown(attempt, live, rules.predecessor);
    memory.baseline = undefined;
  }
  const strays = action.updating?.strays(live);
  if (strays && strays.labels.length + strays.annotations.length > 0) {
    const backoff = repairBackoff(attempt, live);
    if (backoff) return backoff;
    noteRepair(attempt, 'it has labels or annotations that its manifest lacks');
    const removals = { annotations: removalOf(strays.annotations), labels: removalOf(strays.labels) };
    live = await patchMetadata(attempt, live, removals);
  }
  return updateContent(attempt, live);
}

export type UpdateDecision =
  /** It counts as applied, and is not written. */
  | { readonly action: 'accept' }
  | { readonly action: 'conflict'; readonly why: string }
  | { readonly action: 'update'; readonly isOurs: boolean };

/** Whether the content of an object that exists is this hub's to write. */
export function decideUpdate({ action, rules }: ApplyContext, live: KubeObject): UpdateDecision {
  if (action.strategy === 'createOnly') return { action: 'accept' };
  const why = action.updating?.reasonToYield(live);
  if (why !== undefined) return { action: 'conflict', why };
  const applied = appliedOf(live);
  const isOurs = applied?.owner === rules.owner;
  if (applied === undefined || isOurs || rules.overrules) return { action: 'update', isOurs };
  if (applied.hash === action.hash) return { action: 'accept' };
  const fix = 'deselect it on one, or use --adopt';
  return { action: 'conflict', why: `another hub (${applied.owner}) delivers it differently; ${fix}` };
}

function removalOf(keys: readonly string[]): Record<string, null> {
  return Object.fromEntries(keys.map((key) => [key, null]));
}
