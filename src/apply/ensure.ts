import { ADOPTED, IGNORE_FIELDS, REMOVING } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { ApiError, hasStatus, isConflict, messageOf } from '../kube/errors.js';
import { compareRevisions } from '../kube/revision.js';
import { isOfData } from '../model/ignore-fields.js';
import { show } from '../model/object-id.js';
import { valueAt } from '../util/field-path.js';
import { quote } from '../util/text.js';
import { failed, type ApplyContext, type Result, type Step } from './action.js';
import { MAX_CONFLICTS, patchMetadata, readLive, readWhole, reportIfUnanswered, type Attempt } from './attempt.js';
import { REPLICAS } from './counts.js';
import { mayRerun } from './decide-replacement.js';
import { desiredStateFor, parseManifest, type DesiredState } from './desired.js';
import { baselineOf, droppedField, isAsDesired, stateDigest } from './drift.js';
import type { FieldSet } from './field-set.js';
import { isLasting, LastingRefusal } from './lasting-refusal.js';
import { fingerprintOf, otherManagers, withoutUpdatesBy } from './ownership.js';
import { noteRepair, repairBackoff } from './repairs.js';
import { replaceInvalid, rerun } from './replace.js';
import { appliedOf, isCreatedBy, newMarks } from './stamps.js';
import { withoutAdded } from './strict-drift.js';
import { write } from './write.js';

const FIRST_POLL_MS = 250;
const LONGEST_POLL_MS = 60_000;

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
      // A copy that no watch shows could be deleted unnoticed, and the report would then outlive its cause.
      const isWatched = live === undefined || typeof tracker.read() === 'object';
      if (isWatched && isLasting(error, action.object)) throw new LastingRefusal(error.message, error);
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
  await target.createNamespace(address.namespace ?? '', rules.owner);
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
  const managedFields = decision.isOurs && rules.predecessor !== undefined && withoutUpdatesBy(rules.predecessor, live);
  if (managedFields) {
    live = await patchMetadata(attempt, live, { managedFields });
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

/** Updates the content of an object that is this hub's to write, if it differs from the manifest. */
async function updateContent(attempt: Attempt, seen: KubeObject): Promise<Step> {
  const { action, memory, rules, confirmed } = attempt;
  const applied = appliedOf(seen);
  const ours = applied?.owner === rules.owner;
  const isFromThisManifest = ours && applied.hash === action.hash && !memory.rewrite;
  const { verified } = memory;
  if (isFromThisManifest && !memory.poll && verified?.state === stateDigest(action, seen))
    return markApplied(attempt, seen, verified.remark);

  const parsed = parseManifest(action);
  if (parsed.problem !== undefined) return misannotated(parsed.problem, seen);
  // The watch drops a ConfigMap's and a Secret's data, and a ceded key is sent with the value that it has.
  const live = parsed.ignored.some(isOfData) ? await readWhole(attempt, seen) : seen;
  // A count that no autoscaler has written yet is still the hub's, unless Gardener's rules apply.
  const mayBeAutoscaled =
    valueAt(live, REPLICAS) !== undefined &&
    (action.updating !== undefined || otherManagers(live, REPLICAS).length > 0);
  memory.autoscaled &&= mayBeAutoscaled;
  let desired = desiredStateFor(attempt, parsed, live);
  let isRight = isFromThisManifest && isAsDesired(attempt, desired, live);
  if (mayBeAutoscaled && (!isRight || (memory.poll && performance.now() >= memory.poll.at))) {
    memory.autoscaled = await attempt.isAutoscaled();
    desired = desiredStateFor(attempt, parsed, live);
    isRight = isFromThisManifest && isAsDesired(attempt, desired, live);
  }
  if (isRight)
    return desired.unwanted ? removeAdded(attempt, desired, live, desired.unwanted) : settled(attempt, desired, live);

  // A replica whose caches lag must not write over what another has applied from a newer version of the hub's object.
  // One version may be rendered in several ways, one after another, and then the versions cannot tell which is newer.
  const version = action.source?.resourceVersion ?? '';
  const mayBeOlder =
    ours &&
    (compareRevisions(applied.resourceVersion || '0', version) > 0 ||
      (!!version && applied.resourceVersion === version));
  if (mayBeOlder && applied.hash !== action.hash && !confirmed) return { state: 'confirm' };
  const isRepair = memory.appliedHash === action.hash && !memory.rewrite;
  return (isRepair ? repairBackoff(attempt, live) : undefined) ?? send(attempt, desired, live, isRepair);
}

/** Creates the object, or updates `live`. */
async function send(attempt: Attempt, desired: DesiredState, live?: KubeObject, isRepair = false): Promise<Step> {
  const { action, tracker, memory, note } = attempt;
  const outcome = await write(attempt, desired, live);
  if ('refusal' in outcome) return replaceInvalid(attempt, desired, outcome);
  const written = outcome.object;
  // Only a repair that was written counts. To report refused ones as a fight would hide the refusal.
  if (isRepair) noteRepair(attempt, 'it was changed on the cluster');
  tracker.observe(written);
  const fingerprint = fingerprintOf(written);
  memory.baseline = baselineOf(action, desired, outcome, fingerprint);
  memory.rewrite = false;
  note(`${live ? 'Updated' : 'Created'} ${show(action.object)}`);
  const dropped = droppedField(action, desired.body, written);
  if (dropped === undefined) {
    const unwanted = desired.unwanted && desiredStateFor(attempt, desired.parsed, written).unwanted;
    if (unwanted) return removeAdded(attempt, desired, written, unwanted);
    memory.created = live ? undefined : finishedCopy(attempt, written);
    return settled(attempt, desired, memory.created ?? written, fingerprint);
  }
  const causes = 'its CRD or Kubernetes version lacks that field, or admission removes it';
  const fix = `Upgrade the cluster, or cede the field with ${IGNORE_FIELDS}`;
  return failed('Refused', `the cluster drops ${quote(dropped)}: ${causes}. ${fix}`, written);
}

/** The watch's copy of a new object, unless somebody has changed it already, or admission has left work to do on it. */
function finishedCopy({ action, tracker }: Attempt, written: KubeObject): KubeObject | undefined {
  const seen = tracker.read();
  if (typeof seen === 'string' || seen.metadata.resourceVersion !== written.metadata.resourceVersion) return undefined;
  const hasStrays = Object.values(action.updating?.strays(seen) ?? {}).some((keys) => keys.length > 0);
  const isAsSent = seen.apiVersion === written.apiVersion && appliedOf(seen)?.hash === action.hash;
  return isAsSent && !hasStrays ? seen : undefined;
}

/** Removes what was added with kubectl in a write of its own, so that a field which cannot go holds up no edit. */
async function removeAdded(attempt: Attempt, desired: DesiredState, live: KubeObject, added: FieldSet): Promise<Step> {
  const { target, address, tracker } = attempt;
  const backoff = repairBackoff(attempt, live);
  if (backoff) return backoff;
  try {
    const body = withoutAdded(await readWhole(attempt, live), added);
    const written = await target.client.replace(address.type, address, body);
    noteRepair(attempt, 'fields were added with kubectl on the cluster');
    tracker.observe(written);
    const step = settled(attempt, desired, written);
    // A list of the hub's that was empty may have gone with the last addition, so the next event compares it again.
    attempt.memory.verified = undefined;
    return step;
  } catch (error) {
    if (!hasStatus(error, 422)) throw error;
    const cause = attempt.rules.explain?.(error) ?? messageOf(error);
    const fix = `Cede them with ${IGNORE_FIELDS}, or delete it on the cluster`;
    return failed('Refused', `fields that were added with kubectl cannot be removed. ${fix}. ${cause}`, live);
  }
}

/** No watch shows a member's own autoscalers, so an edit that waits for one to go looks again, ever more rarely. */
function settled(attempt: Attempt, { count, remark }: DesiredState, live: KubeObject, fingerprint?: string): Step {
  const { action, memory } = attempt;
  memory.verified = { state: stateDigest(action, live, fingerprint), remark };
  const result = markApplied(attempt, live, remark);
  if (count?.ceded !== 'awaited') {
    memory.poll = undefined;
    return result;
  }
  const now = performance.now();
  if (memory.poll === undefined || now >= memory.poll.at) {
    const delayMs = memory.poll ? Math.min(2 * memory.poll.delayMs, LONGEST_POLL_MS) : FIRST_POLL_MS;
    memory.poll = { at: now + delayMs, delayMs };
  }
  return { ...result, requeueAfterMs: Math.ceil(memory.poll.at - now) };
}

function markApplied(attempt: Attempt, live: KubeObject, remark?: string): Result {
  const { action, memory, rules } = attempt;
  reportIfUnanswered(attempt, 'add');
  memory.appliedHash = action.hash;
  if (isCreatedBy(rules.owner, live)) memory.createdUid = live.metadata.uid;
  const found = live.metadata.annotations?.[ADOPTED];
  if (found !== undefined) memory.adopted = { uid: live.metadata.uid, found };
  return { state: 'applied', live, remark };
}

/** Writing it anyway could overwrite the very field that the annotation was meant to protect. */
function misannotated(problem: string, live?: KubeObject): Result {
  const cause = problem.replace(/\.$/, '');
  const message = `it is not written until its annotation ${IGNORE_FIELDS} is mended: ${cause}`;
  return { ...failed('Refused', message, live), lasting: true };
}
