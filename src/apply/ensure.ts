import { CREATED_BY, REMOVING } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { NAMESPACES } from '../api/well-known.js';
import { ApiError, isConflict } from '../kube/errors.js';
import { isRecord } from '../kube/json.js';
import { objectPath } from '../kube/paths.js';
import { compareRevisions } from '../kube/revision.js';
import { RESTORE_KINDS } from '../restore/restore.js';
import { disown, patchMetadata, RACES, readLive, tellIfUnanswered, told, type Attempt } from './attempt.js';
import { undoClash } from './clashes.js';
import { failed, type Result, type Step, type Wish } from './goal.js';
import { groupKind, show } from './object-id.js';
import { isUpdatedBy, otherManagers, ownFields, ownsAll } from './ownership.js';
import { noteRepair, truce } from './repairs.js';
import { replaceInvalid } from './replace.js';
import { appliedOf, isCreatedBy, stamped } from './stamps.js';
import { REPLICAS, withoutTheirs } from './yielding.js';

// An apply creates a missing object whatever version it names, and no object has this one. So it can only create.
const NO_SUCH_VERSION = '1';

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
      const isInvalid = error instanceof ApiError && error.status === 422;
      const mended =
        isInvalid && live && goal.force && race === 1 && (await undoClash(attempt, body(attempt, live), live, error));
      if (mended) return send(attempt, mended);
      const propagation = isInvalid ? goal.updating?.replacement() : undefined;
      if (live && propagation) return replaceInvalid(attempt, live, body(attempt, undefined), propagation);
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
  try {
    return await send(attempt, undefined);
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 404 && error.details?.kind === 'namespaces')) throw error;
  }
  const metadata = { name: address.namespace, annotations: { [CREATED_BY]: rules.owner } };
  await target.client
    .create(NAMESPACES, undefined, { apiVersion: 'v1', kind: 'Namespace', metadata })
    .catch((error: unknown) => {
      if (!isConflict(error)) throw error;
    });
  return send(attempt, undefined);
}

async function update(attempt: Attempt<Wish>, found: KubeObject): Promise<Step> {
  const { goal, memory, rules, confirmed } = attempt;
  let live = found;
  // A removal that another owner has confirmed, and not yet sent, now meets a conflict.
  if (live.metadata.annotations?.[REMOVING] !== undefined) {
    live = await patchMetadata(attempt, live, { annotations: { [REMOVING]: null } });
  }
  // Left out with nobody else to own it, the field would fall back to its default.
  if (!goal.updating && otherManagers(live, REPLICAS).length === 0) memory.autoscaled = false;
  const applied = appliedOf(live);
  const ours = applied?.owner === rules.owner;
  if (live.metadata.deletionTimestamp !== undefined && !goal.had) {
    memory.met ??= '';
    return failed('Waiting', 'it is being deleted, and will be made again once its finalizers let it go', live);
  }
  if (goal.strategy === 'createOnly') return met(attempt, live);
  const reasonToYield = goal.updating?.reasonToYield(live);
  if (reasonToYield !== undefined) return failed('Conflict', reasonToYield, live);
  if (applied && !ours && !rules.overrules) {
    if (applied.hash === goal.hash) return met(attempt, live);
    return failed(
      'Conflict',
      `another hub (${applied.owner}) delivers it differently; deselect it on one, or use --adopt`,
      live,
    );
  }
  const sameWish = ours && applied.hash === goal.hash;
  if (
    ours &&
    runsOnce(goal) &&
    goal.source &&
    applied.uid &&
    applied.uid !== goal.source.uid &&
    isCreatedBy(rules.owner, live)
  ) {
    return confirmed ? replaceJob(attempt, live) : { state: 'confirm' };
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
  if (sameWish && memory.rewrite) {
    await askIfAutoscaled(attempt, live);
    return send(attempt, live);
  }
  if (sameWish && (memory.baseline === baselineOf(goal, live) || ownsAll(body(attempt, live), live)))
    return met(attempt, live);
  if (goal.updating || otherManagers(live, REPLICAS).length > 0) {
    await askIfAutoscaled(attempt, live);
    if (sameWish && ownsAll(body(attempt, live), live)) return met(attempt, live);
  }
  const older =
    ours && !sameWish && compareRevisions(applied.resourceVersion || '0', goal.source?.resourceVersion ?? '') > 0;
  if (older && !confirmed) return { state: 'confirm' };
  if (memory.met === goal.hash) {
    const pause = truce(attempt, live);
    if (pause) return pause;
    noteRepair(attempt, 'it was changed on the cluster');
  }
  return send(attempt, live);
}

async function askIfAutoscaled(attempt: Attempt<Wish>, live: KubeObject): Promise<void> {
  attempt.memory.autoscaled = isRecord(live.spec) && 'replicas' in live.spec && (await attempt.isAutoscaled());
}

function removalOf(keys: readonly string[]): Record<string, null> {
  return Object.fromEntries(keys.map((key) => [key, null]));
}

/** The hub's Job was deleted and made again under its name, so it runs again. A Job's template cannot be changed. */
async function replaceJob(attempt: Attempt<Wish>, live: KubeObject): Promise<Step> {
  const { target, address, tracker, memory } = attempt;
  tracker.observe(await target.client.delete(address.type, address, live.metadata));
  memory.met = undefined;
  return { state: 'wait', delayMs: 0, result: failed('Waiting', 'the earlier one of its name is being deleted') };
}

function body(attempt: Attempt<Wish>, live: KubeObject | undefined): ReturnType<typeof stamped> {
  const { goal, memory } = attempt;
  const autoscaled = memory.autoscaled ?? false;
  const manifest = withoutTheirs(goal.manifest(), live, autoscaled);
  return stamped(attempt, live && goal.updating ? goal.updating.adapt(manifest, live, autoscaled) : manifest, live);
}

async function send(attempt: Attempt<Wish>, live: KubeObject | undefined): Promise<Result> {
  const { goal, target, address, tracker, memory, note } = attempt;
  const manifest = body(attempt, live);
  const conditions = { uid: live?.metadata.uid, resourceVersion: live?.metadata.resourceVersion ?? NO_SUCH_VERSION };
  const write = target.client.request<KubeObject>('PATCH', objectPath(address.type, address), {
    body: { ...manifest, metadata: { ...manifest.metadata, ...conditions } },
    contentType: 'application/apply-patch+yaml',
    // An apply refuses unknown fields in any case. To look for warnings, the server would parse the body twice.
    query: { force: goal.force, fieldValidation: 'Ignore' },
  });
  const written = await (live ? write : told(attempt, 'add', write));
  tracker.observe(written);
  memory.baseline = baselineOf(goal, written);
  memory.rewrite = false;
  note(`${live ? 'Updated' : 'Created'} ${show(goal.object)}`);
  return met(attempt, written);
}

function met(attempt: Attempt<Wish>, live: KubeObject): Result {
  const { goal, memory, rules } = attempt;
  tellIfUnanswered(attempt, 'add');
  memory.met = goal.hash;
  if (isCreatedBy(rules.owner, live)) memory.createdUid = live.metadata.uid;
  return { state: 'applied', live };
}

function baselineOf(wish: Wish, live: KubeObject): string {
  return `${wish.hash} ${live.metadata.uid} ${JSON.stringify(ownFields(live))}`;
}
