import { randomBytes } from 'node:crypto';
import { ADOPTED, APPLIED, CREATED_BY, REMOVING } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { isConflict, isNotFound } from '../kube/errors.js';
import { isContainer, show } from '../model/object-id.js';
import { someOf } from '../util/text.js';
import { failed, type Discard, type Result, type Step } from './action.js';
import { patchMetadata, RACES, readLive, tellIfUnanswered, type Attempt } from './attempt.js';
import { contentsOf } from './contents.js';
import { deleteLive } from './delete.js';
import { appliedOf } from './stamps.js';

const LONGEST_WAIT_MS = 3_600_000;

/** Removes one object in three steps: mark it, have the removal confirmed, and delete it if the mark still stands. */
export async function remove(attempt: Attempt<Discard>): Promise<Step> {
  for (let race = 1; ; race += 1) {
    try {
      const live = await readLive(attempt, race > 1);
      if (!live || live.metadata.deletionTimestamp) tellIfUnanswered(attempt, 'remove');
      return live ? await removeLive(attempt, live) : { state: 'gone' };
    } catch (error) {
      if (isNotFound(error) && (await isKindGone(attempt))) return { state: 'gone' };
      if (!(isConflict(error) || isNotFound(error)) || race === RACES) throw error;
    }
  }
}

async function removeLive(attempt: Attempt<Discard>, live: KubeObject): Promise<Step> {
  const { action, target, rules, memory, confirmed, note } = attempt;
  if (live.metadata.deletionTimestamp !== undefined) return awaitDeletion(attempt, live);
  const why = action.orphan ? 'it is to be kept' : rules.reasonToLeave(live);
  if (why !== undefined) return confirmed ? leave(attempt, live, why) : { state: 'confirm' };
  const mark = live.metadata.annotations?.[REMOVING];
  if (!confirmed || mark === undefined || mark !== memory.mark) {
    memory.mark = mark ?? randomBytes(6).toString('hex');
    if (mark === undefined) await patchMetadata(attempt, live, { annotations: { [REMOVING]: memory.mark } });
    return { state: 'confirm' };
  }
  if (isContainer(action.object)) {
    const contents = await contentsOf(target, action.object, attempt.isPending);
    const pending = contents.filter(attempt.isPending);
    if (pending.length > 0) return failed('Waiting', `it still holds ${someOf(pending.map(show))}`, live);
    if (contents.length > 0)
      return leave(attempt, live, `it holds ${someOf(contents.map(show))}, which Bindery may not delete`);
  }
  const result = await deleteLive(attempt, live);
  if (result.state === 'failed') return result;
  note(`Deleted ${show(action.object)}, confirmed as no longer wanted`);
  return result.state === 'deleting' ? awaitDeletion(attempt, result.live) : result;
}

async function awaitDeletion(attempt: Attempt<Discard>, live: KubeObject): Promise<Step> {
  const { action, target, address, rules, note } = attempt;
  const { uid, resourceVersion, deletionTimestamp = '', finalizers } = live.metadata;
  const result = { state: 'deleting', live } as const;
  const patienceMs = action.orphan || !finalizers?.length ? undefined : rules.finalizeAfterMs?.(live);
  if (patienceMs === undefined) return result;
  const delayMs = Math.min(Date.parse(deletionTimestamp) + patienceMs - Date.now(), LONGEST_WAIT_MS);
  if (delayMs > 0) return { state: 'wait', delayMs, result };
  const hold = await rules.reasonToHold({ action, address, live });
  if (hold !== undefined) return failed('Waiting', `its finalizers are not taken off yet. ${hold}`, live);
  const patch = { metadata: { uid, resourceVersion, finalizers: null } };
  await target.client.mergePatch(target.preferred(address), address, patch);
  note(`Took the finalizers off ${show(action.object)}: its deletion has waited long enough`);
  const remains = await readLive(attempt, true);
  return remains ? { state: 'deleting', live: remains } : { state: 'gone' };
}

/** Takes Bindery's marks off, so that from now on the object counts as the cluster's own. */
async function leave(attempt: Attempt<Discard>, live: KubeObject, why: string): Promise<Result> {
  const { action, target, rules, note } = attempt;
  if (appliedOf(live)?.owner === rules.owner) {
    const annotations = { [ADOPTED]: null, [APPLIED]: null, [CREATED_BY]: null, [REMOVING]: null };
    await patchMetadata(attempt, live, { annotations, labels: { [target.label[0]]: null } });
  }
  note(`Left ${show(action.object)} in place: ${why}`);
  return { state: 'left', why };
}

async function isKindGone({ target, action }: Attempt<Discard>): Promise<boolean> {
  await target.rediscover();
  return (await target.locate(action.object)) === undefined;
}
