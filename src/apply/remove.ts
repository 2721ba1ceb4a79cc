import { randomBytes } from 'node:crypto';
import { ADOPTED, APPLIED, CREATED_BY, REMOVING } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { hasStatus, isNotFound } from '../kube/errors.js';
import { show } from '../model/object-id.js';
import { failed, type Discard, type Result, type Step } from './action.js';
import { MAX_CONFLICTS, patchMetadata, readLive, reportIfUnanswered, type Attempt } from './attempt.js';
import { contentsOf } from './contents.js';
import { decideDeletion, decideFinalizers, type DeletionFacts } from './decide-deletion.js';
import { deleteLive } from './delete.js';
import { appliedOf } from './stamps.js';

/** Removes one object, by the steps that `decideDeletion` names. */
export async function remove(attempt: Attempt<Discard>): Promise<Step> {
  const { action, rules, memory, confirmed } = attempt;
  for (let race = 1; ; race += 1) {
    try {
      const live = await readLive(attempt, race > 1);
      if (!live || live.metadata.deletionTimestamp) reportIfUnanswered(attempt, 'remove');
      if (live === undefined) return { state: 'gone' };
      const facts = { action, live, reasonToLeave: rules.reasonToLeave(live), confirmed, markBefore: memory.mark };
      return await removeLive(attempt, { ...facts, contents: 'unlisted' });
    } catch (error) {
      if (isNotFound(error) && (await isKindGone(attempt))) return { state: 'gone' };
      if (!hasStatus(error, 404, 409) || race === MAX_CONFLICTS) throw error;
    }
  }
}

async function removeLive(attempt: Attempt<Discard>, facts: DeletionFacts): Promise<Step> {
  const { action, target, memory, isPending, note } = attempt;
  const { live } = facts;
  const decision = decideDeletion(facts);
  switch (decision.action) {
    case 'mark':
      memory.mark = randomBytes(6).toString('hex');
      await patchMetadata(attempt, live, { annotations: { [REMOVING]: memory.mark } });
      return { state: 'confirm' };
    case 'confirm':
      memory.mark = decision.mark ?? memory.mark;
      return { state: 'confirm' };
    case 'listContents': {
      const objects = await contentsOf(target, action.object, isPending);
      const contents = objects.map((object) => ({ object, pending: isPending(object) }));
      return removeLive(attempt, { ...facts, contents });
    }
    case 'hold':
      return failed('Waiting', decision.why, live);
    case 'leave':
      return leave(attempt, live, decision.why);
    case 'awaitDeletion':
      return awaitDeletion(attempt, live);
    case 'delete': {
      const result = await deleteLive(attempt, live);
      if (result.state === 'failed') return result;
      note(`Deleted ${show(action.object)}, confirmed as no longer wanted`);
      return result.state === 'deleting' ? awaitDeletion(attempt, result.live) : result;
    }
  }
}

async function awaitDeletion(attempt: Attempt<Discard>, live: KubeObject): Promise<Step> {
  const { action, target, address, rules, note } = attempt;
  const { uid, resourceVersion } = live.metadata;
  const decision = decideFinalizers({ action, live }, rules.finalizeAfterMs?.(live), Date.now());
  if (decision.action === 'wait') return { state: 'deleting', live, requeueAfterMs: decision.delayMs };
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
