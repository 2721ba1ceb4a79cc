import { DELIVERY, INVENTORY, LEAVING, MEMBER_FINALIZER, OBSERVED, WORK_FINALIZER } from '../api/marks.js';
import type { Metadata } from '../api/object.js';
import { CLUSTERS, WORK_STATUSES, WORKS } from '../api/well-known.js';
import type { KubeClient } from '../kube/client.js';
import { ApiError } from '../kube/errors.js';
import { unlessMissing } from '../kube/requests.js';
import { infoOf, type ObjectInfo } from './object-info.js';

/** `clearing` removes everything, as `leave --delete-workloads` asks. `departing` forgets it, and removes nothing. */
export type Mode = 'serving' | 'clearing' | 'departing';

export function isDirect(cluster: ObjectInfo): boolean {
  return cluster.options[DELIVERY] === 'direct';
}

export function needsActor(cluster: ObjectInfo): boolean {
  return (isDirect(cluster) && !cluster.terminating) || (cluster.finalizers?.includes(MEMBER_FINALIZER) ?? false);
}

export function modeOf(cluster: ObjectInfo | string | undefined): Mode {
  if (typeof cluster !== 'object' || cluster.terminating || !isDirect(cluster)) return 'departing';
  return cluster.options[LEAVING] === 'delete-workloads' ? 'clearing' : 'serving';
}

export async function readMode(its: KubeClient, name: string): Promise<Mode> {
  const cluster = await its.get(CLUSTERS, { name }, { metadataOnly: true });
  return modeOf(cluster && infoOf(CLUSTERS, cluster.metadata));
}

/** Forgets what was delivered, so that it stays on the member when the works go. Acts only if it is departing. */
export async function releaseMember(its: KubeClient, name: string): Promise<void> {
  const cluster = await its.get(CLUSTERS, { name }, { metadataOnly: true });
  if (cluster && modeOf(infoOf(CLUSTERS, cluster.metadata)) !== 'departing') return;
  for await (const { metadata } of its.listItems(WORKS, { namespace: name, metadataOnly: true })) {
    if (metadata.annotations?.[INVENTORY] === undefined) continue;
    const patch = { ...withoutFinalizer(metadata, WORK_FINALIZER), annotations: { [INVENTORY]: null } };
    await unlessMissing(its.mergePatch(WORKS, metadata, { metadata: patch }));
  }
  await deleteWorkStatuses(its, name).catch((error: unknown) => {
    // Where they cannot be listed, none was written.
    if (!(error instanceof ApiError && (error.status === 403 || error.status === 404))) throw error;
  });
  if (!cluster?.metadata.finalizers?.includes(MEMBER_FINALIZER)) return;
  await its.mergePatch(CLUSTERS, { name }, { metadata: withoutFinalizer(cluster.metadata, MEMBER_FINALIZER) });
}

/** Deletes those that Bindery wrote, since nobody will keep them up to date. */
async function deleteWorkStatuses(its: KubeClient, namespace: string): Promise<void> {
  for await (const { metadata } of its.listItems(WORK_STATUSES, { namespace, metadataOnly: true })) {
    if (metadata.annotations?.[OBSERVED] === undefined) continue;
    await unlessMissing(its.delete(WORK_STATUSES, metadata, { uid: metadata.uid }));
  }
}

function withoutFinalizer(metadata: Metadata, finalizer: string): object {
  return { ...preconditionsOf(metadata), finalizers: metadata.finalizers?.filter((each) => each !== finalizer) };
}

export function preconditionsOf({ uid, resourceVersion }: Metadata): object {
  return { uid, resourceVersion };
}
