import { isDeepStrictEqual } from 'node:util';
import { withConditions, type Condition, type Finding } from '../api/conditions.js';
import { DELIVERY, INVENTORY, LEAVING, MEMBER_FINALIZER, OBSERVED, WORK_FINALIZER } from '../api/marks.js';
import type { KubeObject, Metadata } from '../api/object.js';
import { CLUSTERS, WORK_STATUSES, WORKS } from '../api/well-known.js';
import type { Hub } from '../hub/hub.js';
import type { KubeClient } from '../kube/client.js';
import { ApiError, isNotFound } from '../kube/errors.js';
import { infoOf, type ObjectInfo } from '../store/object-info.js';
import type { Reach } from './link.js';

const AVAILABLE = 'ManagedClusterConditionAvailable';
/** Present only while it is true. */
const RENEWAL_FAILED = 'TokenRenewalFailed';

interface ClusterStatus {
  conditions?: Condition[];
  version?: { kubernetes?: string };
}

/** `clearing` removes everything, as `leave --delete-workloads` asks. `departing` lets go and removes nothing. */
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

/** Holds the finalizer, so that a deletion is seen before the works go, and reports whether the member answers. */
export async function recordMember({ its, telemetry }: Hub, name: string, reach: Reach): Promise<void> {
  let cluster = await its.get<KubeObject & { status?: ClusterStatus }>(CLUSTERS, { name });
  if (cluster === undefined || modeOf(infoOf(CLUSTERS, cluster.metadata)) === 'departing') return;
  const { finalizers = [] } = cluster.metadata;
  if (!finalizers.includes(MEMBER_FINALIZER)) {
    const metadata = { ...conditionsOf(cluster.metadata), finalizers: [...finalizers, MEMBER_FINALIZER] };
    cluster = await its.mergePatch<typeof cluster>(CLUSTERS, { name }, { metadata });
  }
  if (reach.state === 'unknown') return;
  const stored = cluster.status?.conditions ?? [];
  const findings = findingsFor(reach);
  const kept = stored.filter(({ type }) => type !== RENEWAL_FAILED || findings.some((each) => each.type === type));
  const conditions = withConditions(kept, findings, new Date());
  const kubernetes = reach.state === 'up' ? reach.version : undefined;
  const version = kubernetes && kubernetes !== cluster.status?.version?.kubernetes ? { kubernetes } : undefined;
  if (version === undefined && isDeepStrictEqual(stored, conditions)) return;
  await its.mergePatch(
    CLUSTERS,
    { name },
    { metadata: conditionsOf(cluster.metadata), status: { conditions, version } },
    'status',
  );
  // Going by the stored condition, a restart tells nothing twice.
  const was = stored.find(({ type }) => type === AVAILABLE)?.status;
  const about = { client: its, of: CLUSTERS, object: cluster.metadata };
  if (reach.state === 'down' && was === 'True') {
    telemetry.notify({ ...about, type: 'Warning', reason: 'Unreachable', message: reach.why });
  } else if (reach.state === 'up' && was === 'False') {
    telemetry.notify({ ...about, type: 'Normal', reason: 'Reachable', message: 'The cluster answers again.' });
  }
}

/** Forgets what was delivered, so that it stays on the member when the works go. Acts only if it is departing. */
export async function releaseMember(its: KubeClient, name: string): Promise<void> {
  const cluster = await its.get(CLUSTERS, { name }, { metadataOnly: true });
  if (cluster && modeOf(infoOf(CLUSTERS, cluster.metadata)) !== 'departing') return;
  for await (const { items } of its.list(WORKS, { namespace: name, metadataOnly: true })) {
    for (const { metadata } of items.filter((work) => work.metadata.annotations?.[INVENTORY] !== undefined)) {
      const patch = { ...withoutFinalizer(metadata, WORK_FINALIZER), annotations: { [INVENTORY]: null } };
      await its.mergePatch(WORKS, metadata, { metadata: patch }).catch(unlessNotFound);
    }
  }
  await deleteReports(its, name).catch((error: unknown) => {
    // Where they cannot be listed, none was written.
    if (!(error instanceof ApiError && (error.status === 403 || error.status === 404))) throw error;
  });
  if (!cluster?.metadata.finalizers?.includes(MEMBER_FINALIZER)) return;
  await its.mergePatch(CLUSTERS, { name }, { metadata: withoutFinalizer(cluster.metadata, MEMBER_FINALIZER) });
}

/** Nobody would keep them true. */
async function deleteReports(its: KubeClient, namespace: string): Promise<void> {
  for await (const { items } of its.list(WORK_STATUSES, { namespace, metadataOnly: true })) {
    for (const { metadata } of items.filter((report) => report.metadata.annotations?.[OBSERVED] !== undefined)) {
      await its.delete(WORK_STATUSES, metadata, { uid: metadata.uid }).catch(unlessNotFound);
    }
  }
}

function unlessNotFound(error: unknown): void {
  if (!isNotFound(error)) throw error;
}

function withoutFinalizer(metadata: Metadata, finalizer: string): object {
  return { ...conditionsOf(metadata), finalizers: metadata.finalizers?.filter((each) => each !== finalizer) };
}

function conditionsOf({ uid, resourceVersion }: Metadata): object {
  return { uid, resourceVersion };
}

function findingsFor(reach: Reach): Finding[] {
  const type = AVAILABLE;
  if (reach.state === 'down')
    return [{ type, status: 'False', reason: 'ManagedClusterKubeAPIServerUnavailable', message: reach.why }];
  const failure = reach.state === 'up' ? reach.renewalFailure : undefined;
  return [
    {
      type: 'HubAcceptedManagedCluster',
      status: 'True',
      reason: 'HubClusterAdminAccepted',
      message: 'Accepted as a direct member',
    },
    {
      type: 'ManagedClusterJoined',
      status: 'True',
      reason: 'ManagedClusterJoined',
      message: 'Bindery has reached the cluster',
    },
    { type, status: 'True', reason: 'ManagedClusterAvailable', message: 'Managed cluster is available' },
    ...(failure ? [{ type: RENEWAL_FAILED, status: 'True', reason: RENEWAL_FAILED, message: failure } as const] : []),
  ];
}
