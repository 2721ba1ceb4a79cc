import { ADOPTED, IGNORE_FIELDS } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { ApiError } from '../kube/errors.js';
import { compareRevisions } from '../kube/revision.js';
import { isOfData } from '../model/ignore-fields.js';
import { show } from '../model/object-id.js';
import { valueAt } from '../util/field-path.js';
import { quote } from '../util/text.js';
import { failed, type DesiredObject, type Result, type Step } from './action.js';
import { readWhole, tellIfUnanswered, type Attempt } from './attempt.js';
import { REPLICAS } from './counts.js';
import { desiredFor, termsOf, type Desired, type Terms } from './desired.js';
import { droppedField, isAsDesired, judgedState, lacksEmptyValue, rememberWrite } from './drift.js';
import type { FieldSet } from './field-set.js';
import { otherManagers } from './ownership.js';
import { silentRefusal } from './refusal.js';
import { noteRepair, truce } from './repairs.js';
import { replaceInvalid } from './replace.js';
import { appliedOf, isCreatedBy } from './stamps.js';
import { withoutAdded } from './strict-drift.js';
import { updatePlainly } from './update.js';
import { write } from './write.js';

const FIRST_POLL_MS = 250;
const LONGEST_POLL_MS = 60_000;

/** Brings the content of an object that is this hub's to write to what is wished. */
export async function updateContent(attempt: Attempt<DesiredObject>, seen: KubeObject): Promise<Step> {
  const { action, memory, rules, confirmed } = attempt;
  const applied = appliedOf(seen);
  const ours = applied?.owner === rules.owner;
  const mayRest = ours && applied.hash === action.hash && !memory.rewrite;
  const { judged } = memory;
  if (mayRest && !memory.poll && judged?.state === judgedState(action, seen)) return met(attempt, seen, judged.remark);

  const terms = termsOf(action);
  if (terms.problem !== undefined) return misannotated(terms.problem, seen);
  // The watch drops a ConfigMap's and a Secret's data, and a ceded key is sent with the value that it has.
  const live = terms.ignored.some(isOfData) ? await readWhole(attempt, seen) : seen;
  // A count that no autoscaler has written yet is still the hub's, unless Gardener's rules apply.
  const mayBeAutoscaled =
    valueAt(live, REPLICAS) !== undefined &&
    (action.updating !== undefined || otherManagers(live, REPLICAS).length > 0);
  memory.autoscaled &&= mayBeAutoscaled;
  let desired = desiredFor(attempt, terms, live);
  let isRight = mayRest && isAsDesired(attempt, desired, live);
  if (mayBeAutoscaled && (!isRight || (memory.poll && performance.now() >= memory.poll.at))) {
    memory.autoscaled = await attempt.isAutoscaled();
    desired = desiredFor(attempt, terms, live);
    isRight = mayRest && isAsDesired(attempt, desired, live);
  }
  if (isRight)
    return desired.unwanted ? removeAdded(attempt, desired, live, desired.unwanted) : settled(attempt, desired, live);

  const isOlder = ours && compareRevisions(applied.resourceVersion || '0', action.source?.resourceVersion ?? '') > 0;
  if (isOlder && applied.hash !== action.hash && !confirmed) return { state: 'confirm' };
  const isRepair = memory.met === action.hash && !memory.rewrite;
  return (isRepair ? truce(attempt, live) : undefined) ?? send(attempt, terms, desired, live, isRepair);
}

export async function send(
  attempt: Attempt<DesiredObject>,
  terms: Terms,
  desired: Desired,
  live: KubeObject | undefined,
  isRepair = false,
): Promise<Step> {
  const { action, tracker, memory, note } = attempt;
  const refusal = live && !action.updating ? silentRefusal(desired.body, live) : undefined;
  let outcome = live && refusal ? { live, refusal } : await write(attempt, desired.body, live);
  if (live && action.force && 'written' in outcome && lacksEmptyValue(action, desired, outcome.written)) {
    outcome = { written: await updatePlainly(attempt, desired.body, outcome.written) };
  }
  if ('refusal' in outcome) return replaceInvalid(attempt, terms, desired, outcome);
  const { written } = outcome;
  // A refused repair is no fight, and to report it as one would hide the refusal.
  if (isRepair) noteRepair(attempt, 'it was changed on the cluster');
  tracker.observe(written);
  rememberWrite(attempt, desired, written);
  memory.rewrite = false;
  note(`${live ? 'Updated' : 'Created'} ${show(action.object)}`);
  const dropped = droppedField(action, desired, written);
  if (dropped === undefined) {
    const unwanted = desired.unwanted && desiredFor(attempt, terms, written).unwanted;
    return unwanted ? removeAdded(attempt, desired, written, unwanted) : settled(attempt, desired, written);
  }
  const causes = 'its CRD or Kubernetes version lacks that field, or admission removes it';
  const fix = `Upgrade the cluster, or cede the field with ${IGNORE_FIELDS}`;
  return failed('Refused', `the cluster drops ${quote(dropped)}: ${causes}. ${fix}`, written);
}

/** In a write of its own, so that a field that cannot be removed holds up no edit. */
async function removeAdded(
  attempt: Attempt<DesiredObject>,
  desired: Desired,
  live: KubeObject,
  added: FieldSet,
): Promise<Step> {
  const { target, address, tracker } = attempt;
  const pause = truce(attempt, live);
  if (pause) return pause;
  try {
    const body = withoutAdded(await readWhole(attempt, live), added);
    const written = await target.client.replace(address.type, address, body);
    noteRepair(attempt, 'fields were added with kubectl on the cluster');
    tracker.observe(written);
    const step = settled(attempt, desired, written);
    // A list of the hub's that was empty may have gone with the last addition, so the write's event is judged afresh.
    attempt.memory.judged = undefined;
    return step;
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 422)) throw error;
    const cause = attempt.rules.explain?.(error) ?? error.message;
    const fix = `Cede them with ${IGNORE_FIELDS}, or delete it on the cluster`;
    return failed('Refused', `fields that were added with kubectl cannot be removed. ${fix}. ${cause}`, live);
  }
}

/** No watch shows a member's own autoscalers, so an edit that waits for one to go looks again, ever more rarely. */
function settled(attempt: Attempt<DesiredObject>, { count, remark }: Desired, live: KubeObject): Step {
  const { action, memory } = attempt;
  memory.judged = { state: judgedState(action, live), remark };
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

export function met(attempt: Attempt<DesiredObject>, live: KubeObject, remark?: string): Result {
  const { action, memory, rules } = attempt;
  tellIfUnanswered(attempt, 'add');
  memory.met = action.hash;
  if (isCreatedBy(rules.owner, live)) memory.createdUid = live.metadata.uid;
  const found = live.metadata.annotations?.[ADOPTED];
  if (found !== undefined) memory.adopted = { uid: live.metadata.uid, found };
  return { state: 'applied', live, remark };
}

/** Writing it anyway could overwrite the very field that the annotation was meant to protect. */
export function misannotated(problem: string, live?: KubeObject): Result {
  return failed(
    'Refused',
    `it is not written until its annotation ${IGNORE_FIELDS} is mended: ${problem.replace(/\.$/, '')}`,
    live,
  );
}
