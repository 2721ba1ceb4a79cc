import { ADOPTED, CREATED_BY, IGNORE_FIELDS, REMOVING } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { NAMESPACES } from '../api/well-known.js';
import { ApiError, isConflict } from '../kube/errors.js';
import { compareRevisions } from '../kube/revision.js';
import { RESTORE_KINDS } from '../restore/restore.js';
import { quote } from '../runtime/text.js';
import { disown, patchMetadata, RACES, readLive, readWhole, tellIfUnanswered, type Attempt } from './attempt.js';
import { REPLICAS } from './counts.js';
import { desiredFor, termsOf, type Desired, type Terms } from './desired.js';
import { droppedField, isAsDesired, judgedState, rememberWrite } from './drift.js';
import { valueAt } from './field-path.js';
import { failed, type Result, type Step, type Wish } from './goal.js';
import { groupKind, show } from './object-id.js';
import { isUpdatedBy, otherManagers } from './ownership.js';
import { noteRepair, truce } from './repairs.js';
import { replace, replaceInvalid } from './replace.js';
import { appliedOf, isCreatedBy, isReplacedOnHub, newMarks } from './stamps.js';
import { write } from './write.js';

const FIRST_POLL_MS = 250;
const LONGEST_POLL_MS = 60_000;

export function runsOnce(wish: Pick<Wish, 'object' | 'strategy'>): boolean {
  return wish.strategy === 'createOnly' || ['batch/Job', ...RESTORE_KINDS].includes(groupKind(wish.object));
}

/** Brings one object to what is wished, and writes nothing if it is there already. */
export async function ensure(attempt: Attempt<Wish>): Promise<Step> {
  const { goal, tracker } = attempt;
  if (goal.strategy === 'readOnly') {
    const live = await readLive(attempt);
    return live ? { state: 'applied', live } : failed('Waiting', 'it is read-only, and does not exist');
  }
  // A new object costs one request: only if the create conflicts is it read.
  const isNew = tracker.read() === 'unseen' && !goal.had && attempt.memory.met === undefined;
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

async function create(attempt: Attempt<Wish>): Promise<Step> {
  const { goal, memory, confirmed, target, address, rules } = attempt;
  if (goal.had) return { state: 'applied' };
  if (memory.met !== undefined) {
    // Its deletion may be the work of a newer owner, whose reason has not reached this replica yet.
    const hesitation = confirmed ? undefined : (truce(attempt, undefined) ?? { state: 'confirm' as const });
    if (hesitation) return hesitation;
    noteRepair(attempt, 'it was deleted on the cluster');
  }
  const terms = termsOf(goal);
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
async function update(attempt: Attempt<Wish>, found: KubeObject): Promise<Step> {
  const { goal, memory, rules, confirmed } = attempt;
  let live = found;
  // A removal that another owner has confirmed, and not yet sent, now meets a conflict.
  if (live.metadata.annotations?.[REMOVING] !== undefined) {
    live = await patchMetadata(attempt, live, { annotations: { [REMOVING]: null } });
  }
  if (live.metadata.deletionTimestamp !== undefined && !goal.had) {
    memory.met ??= '';
    return failed('Waiting', 'it is being deleted, and will be made again once its finalizers let it go', live);
  }
  if (goal.strategy === 'update' && runsOnce(goal) && isReplacedOnHub(attempt, live)) {
    // The hub's Job was deleted and made again under its name, so it runs again.
    const mayRerun = isCreatedBy(rules.owner, live) || termsOf(goal).recreate;
    if (mayRerun) return replace(attempt, live, 'it was created anew on the hub', 'Background');
  }
  const marks = newMarks(attempt, live);
  if (marks) {
    const hesitation = confirmed ? undefined : (truce(attempt, live) ?? { state: 'confirm' as const });
    if (hesitation) return hesitation;
    const isRival = memory.met === goal.hash && appliedOf(live)?.owner !== rules.owner;
    if (isRival) noteRepair(attempt, 'another hub has adopted it');
    live = await patchMetadata(attempt, live, { annotations: marks });
  }
  if (goal.strategy === 'createOnly') return met(attempt, live);
  const reasonToYield = goal.updating?.reasonToYield(live);
  if (reasonToYield !== undefined) return failed('Conflict', reasonToYield, live);
  const applied = appliedOf(live);
  const ours = applied?.owner === rules.owner;
  if (applied && !ours && !rules.overrules) {
    if (applied.hash === goal.hash) return met(attempt, live);
    const fix = 'deselect it on one, or use --adopt';
    return failed('Conflict', `another hub (${applied.owner}) delivers it differently; ${fix}`, live);
  }
  // Only after the first apply, which would give every field of an object with no manager to a made-up one.
  if (ours && rules.predecessor !== undefined && isUpdatedBy(rules.predecessor, live)) {
    live = await disown(attempt, live, rules.predecessor);
    memory.baseline = undefined;
  }
  const strays = goal.updating?.strays(live);
  if (strays && strays.labels.length + strays.annotations.length > 0) {
    const pause = truce(attempt, live);
    if (pause) return pause;
    noteRepair(attempt, 'it has labels or annotations that its manifest lacks');
    const removals = { annotations: removalOf(strays.annotations), labels: removalOf(strays.labels) };
    live = await patchMetadata(attempt, live, removals);
  }
  return updateContent(attempt, live);
}

async function updateContent(attempt: Attempt<Wish>, seen: KubeObject): Promise<Step> {
  const { goal, memory, rules, confirmed } = attempt;
  const applied = appliedOf(seen);
  const ours = applied?.owner === rules.owner;
  const mayRest = ours && applied.hash === goal.hash && !memory.rewrite;
  const { judged } = memory;
  if (mayRest && !memory.poll && judged?.state === judgedState(goal, seen)) return met(attempt, seen, judged.remark);

  const terms = termsOf(goal);
  if (terms.problem !== undefined) return misannotated(terms.problem, seen);
  // The watch drops a ConfigMap's and a Secret's data, and a ceded key is sent with the value that it has.
  const needsData = terms.ignored.some(([field]) => field === 'data' || field === 'binaryData');
  const live = needsData ? await readWhole(attempt, seen) : seen;
  // A count that no autoscaler has written yet is still the hub's, unless Gardener's rules apply.
  const mayBeAutoscaled =
    valueAt(live, REPLICAS) !== undefined && (goal.updating !== undefined || otherManagers(live, REPLICAS).length > 0);
  memory.autoscaled &&= mayBeAutoscaled;
  let desired = desiredFor(attempt, terms, live);
  let isRight = mayRest && isAsDesired(attempt, desired, live);
  if (mayBeAutoscaled && (!isRight || (memory.poll && performance.now() >= memory.poll.at))) {
    memory.autoscaled = await attempt.isAutoscaled();
    desired = desiredFor(attempt, terms, live);
    isRight = mayRest && isAsDesired(attempt, desired, live);
  }
  if (isRight) return settled(attempt, desired, live);

  const isOlder = ours && compareRevisions(applied.resourceVersion || '0', goal.source?.resourceVersion ?? '') > 0;
  if (isOlder && applied.hash !== goal.hash && !confirmed) return { state: 'confirm' };
  if (memory.met === goal.hash && !memory.rewrite) {
    const pause = truce(attempt, live);
    if (pause) return pause;
    noteRepair(attempt, 'it was changed on the cluster');
  }
  return send(attempt, terms, desired, live);
}

async function send(
  attempt: Attempt<Wish>,
  terms: Terms,
  desired: Desired,
  live: KubeObject | undefined,
): Promise<Step> {
  const { goal, tracker, memory, note } = attempt;
  const outcome = await write(attempt, desired, live);
  if ('refusal' in outcome) return replaceInvalid(attempt, terms, desired, outcome);
  const { written } = outcome;
  tracker.observe(written);
  rememberWrite(attempt, desired, written);
  memory.rewrite = false;
  note(`${live ? 'Updated' : 'Created'} ${show(goal.object)}`);
  const dropped = droppedField(goal, desired, written);
  if (dropped === undefined) return settled(attempt, desired, written);
  const causes = 'its CRD or Kubernetes version lacks that field, or admission removes it';
  const fix = `Upgrade the cluster, or cede the field with ${IGNORE_FIELDS}`;
  return failed('Refused', `the cluster drops ${quote(dropped)}: ${causes}. ${fix}`, written);
}

/** No watch shows a member's own autoscalers, so an edit that waits for one to go looks again, ever more rarely. */
function settled(attempt: Attempt<Wish>, { count, remark }: Desired, live: KubeObject): Step {
  const { goal, memory } = attempt;
  memory.judged = { state: judgedState(goal, live), remark };
  const result = met(attempt, live, remark);
  if (count?.ceded !== 'awaited') {
    memory.poll = undefined;
    return result;
  }
  const now = performance.now();
  if (memory.poll === undefined || now >= memory.poll.at) {
    const delayMs = memory.poll ? Math.min(2 * memory.poll.delayMs, LONGEST_POLL_MS) : FIRST_POLL_MS;
    memory.poll = { at: now + delayMs, delayMs };
  }
  return { state: 'wait', delayMs: Math.ceil(memory.poll.at - now), result };
}

function met(attempt: Attempt<Wish>, live: KubeObject, remark?: string): Result {
  const { goal, memory, rules } = attempt;
  tellIfUnanswered(attempt, 'add');
  memory.met = goal.hash;
  if (isCreatedBy(rules.owner, live)) memory.createdUid = live.metadata.uid;
  const found = live.metadata.annotations?.[ADOPTED];
  if (found !== undefined) memory.adopted = { uid: live.metadata.uid, found };
  return { state: 'applied', live, remark };
}

/** Writing it anyway could overwrite the very field that the annotation was meant to protect. */
function misannotated(problem: string, live?: KubeObject): Result {
  return failed('Refused', `it is not written until its annotation ${IGNORE_FIELDS} is mended: ${problem}`, live);
}

function removalOf(keys: readonly string[]): Record<string, null> {
  return Object.fromEntries(keys.map((key) => [key, null]));
}
