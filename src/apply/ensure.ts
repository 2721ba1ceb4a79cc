import { CREATED_BY, REMOVING } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { NAMESPACES } from '../api/well-known.js';
import { ApiError, isConflict } from '../kube/errors.js';
import { failed, type DesiredObject, type Step } from './action.js';
import { disown, patchMetadata, RACES, readLive, type Attempt } from './attempt.js';
import { met, misannotated, send, updateContent } from './converge.js';
import { desiredFor, termsOf } from './desired.js';
import { isUpdatedBy } from './ownership.js';
import { noteRepair, truce } from './repairs.js';
import { rerun } from './replace.js';
import { runsOnce } from './runs-once.js';
import { appliedOf, newMarks } from './stamps.js';

/** Brings one object to what is wished, and writes nothing if it is there already. */
export async function ensure(attempt: Attempt<DesiredObject>): Promise<Step> {
  const { action, tracker } = attempt;
  if (action.strategy === 'readOnly') {
    const live = await readLive(attempt);
    return live ? { state: 'applied', live } : failed('Waiting', 'it is read-only, and does not exist');
  }
  // A new object costs one request: only if the create conflicts is it read.
  const isNew = tracker.read() === 'unseen' && !action.had && attempt.memory.met === undefined;
  let live = isNew ? undefined : await readLive(attempt);
  for (let race = 1; ; race += 1) {
    try {
      return live ? await update(attempt, live) : await create(attempt);
    } catch (error) {
      const fieldConflict = error instanceof ApiError && error.details?.causes?.[0]?.reason === 'FieldManagerConflict';
      if (!isConflict(error) || fieldConflict || race === RACES) throw error;
      live = await readLive(attempt, true);
    }
  }
}

async function create(attempt: Attempt<DesiredObject>): Promise<Step> {
  const { action, memory, confirmed, target, address, rules } = attempt;
  if (action.had) return { state: 'applied' };
  if (memory.met !== undefined) {
    // Its deletion may be the work of a newer owner, whose reason has not reached this replica yet.
    const hesitation = confirmed ? undefined : (truce(attempt, undefined) ?? { state: 'confirm' as const });
    if (hesitation) return hesitation;
    noteRepair(attempt, 'it was deleted on the cluster');
  }
  const terms = termsOf(action);
  if (terms.problem !== undefined) return misannotated(terms.problem);
  const desired = desiredFor(attempt, terms, undefined);
  try {
    return await send(attempt, terms, desired, undefined);
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 404 && error.details?.kind === 'namespaces')) throw error;
  }
  const metadata = { name: address.namespace, annotations: { [CREATED_BY]: rules.owner } };
  await target.client
    .create(NAMESPACES, undefined, { apiVersion: 'v1', kind: 'Namespace', metadata })
    .catch((error: unknown) => {
      if (!isConflict(error)) throw error;
    });
  return send(attempt, terms, desired, undefined);
}

/** Settles whose object it is, and then its content. */
async function update(attempt: Attempt<DesiredObject>, found: KubeObject): Promise<Step> {
  const { action, memory, rules, confirmed } = attempt;
  let live = found;
  // A removal that another owner has confirmed, and not yet sent, now meets a conflict.
  if (live.metadata.annotations?.[REMOVING] !== undefined) {
    live = await patchMetadata(attempt, live, { annotations: { [REMOVING]: null } });
  }
  if (live.metadata.deletionTimestamp !== undefined && !action.had) {
    memory.met ??= '';
    return failed('Waiting', 'it is being deleted, and will be made again once its finalizers let it go', live);
  }
  const rerunning = action.strategy === 'update' && runsOnce(action) ? await rerun(attempt, live) : undefined;
  if (rerunning) return rerunning;
  const marks = newMarks(attempt, live);
  if (marks) {
    const hesitation = confirmed ? undefined : (truce(attempt, live) ?? { state: 'confirm' as const });
    if (hesitation) return hesitation;
    const isRival = memory.met === action.hash && appliedOf(live)?.owner !== rules.owner;
    if (isRival) noteRepair(attempt, 'another hub has adopted it');
    live = await patchMetadata(attempt, live, { annotations: marks });
  }
  if (action.strategy === 'createOnly') return met(attempt, live);
  const reasonToYield = action.updating?.reasonToYield(live);
  if (reasonToYield !== undefined) return failed('Conflict', reasonToYield, live);
  const applied = appliedOf(live);
  const ours = applied?.owner === rules.owner;
  if (applied && !ours && !rules.overrules) {
    if (applied.hash === action.hash) return met(attempt, live);
    const fix = 'deselect it on one, or use --adopt';
    return failed('Conflict', `another hub (${applied.owner}) delivers it differently; ${fix}`, live);
  }
  // Only after the first apply, which would give every field of an object with no manager to a made-up one.
  if (ours && rules.predecessor !== undefined && isUpdatedBy(rules.predecessor, live)) {
    live = await disown(attempt, live, rules.predecessor);
    memory.baseline = undefined;
  }
  const strays = action.updating?.strays(live);
  if (strays && strays.labels.length + strays.annotations.length > 0) {
    const pause = truce(attempt, live);
    if (pause) return pause;
    noteRepair(attempt, 'it has labels or annotations that its manifest lacks');
    const removals = { annotations: removalOf(strays.annotations), labels: removalOf(strays.labels) };
    live = await patchMetadata(attempt, live, removals);
  }
  return updateContent(attempt, live);
}

function removalOf(keys: readonly string[]): Record<string, null> {
  return Object.fromEntries(keys.map((key) => [key, null]));
}
