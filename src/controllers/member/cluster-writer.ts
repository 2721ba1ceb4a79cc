import { isDeepStrictEqual } from 'node:util';
import { withConditions, type Condition, type StoredCondition } from '../../api/conditions.js';
import { INVENTORY, MEMBER_FINALIZER, OBSERVED, WORK_FINALIZER } from '../../api/marks.js';
import type { KubeObject, Metadata } from '../../api/object.js';
import { CLUSTERS, regularType, WORK_STATUSES, WORKS } from '../../api/well-known.js';
import type { KubeClient } from '../../kube/client.js';
import { ignoring, isSameOutage, messageOf } from '../../kube/errors.js';
import { unlessMissing } from '../../kube/requests.js';
import { modeOf, type Mode } from '../../model/cluster-record.js';
import { infoOf, type ObjectInfo } from '../../model/object-info.js';
import { Debounce } from '../../runtime/debounce.js';
import { Task } from '../../runtime/task.js';
import type { MemberHealth } from './connection.js';
import type { MemberDependencies } from './dependencies.js';

const AVAILABLE = 'ManagedClusterConditionAvailable';
const ACCEPTED = trueCondition('HubAcceptedManagedCluster', 'HubClusterAdminAccepted', 'Accepted as a direct member');
const JOINED = trueCondition('ManagedClusterJoined', 'ManagedClusterJoined', 'Bindery has reached the cluster');
/** Present only while it is true. */
const RENEWAL_FAILED = 'TokenRenewalFailed';

const LEASES = regularType('coordination.k8s.io', 'v1', 'Lease', true);
const LEASE_NAME = 'managed-cluster-lease';
/** The reason with which OCM's hub marks a cluster's availability unknown, after five missed renewals. */
const LEASE_LAPSED = 'ManagedClusterLeaseUpdateStopped';
const DEFAULT_LEASE_SECONDS = 60;

interface Cluster extends KubeObject {
  spec?: { leaseDurationSeconds?: number };
  status?: { conditions?: StoredCondition[]; version?: { kubernetes?: string } };
}

/** Writes a direct member's ManagedCluster: its finalizer and status while it is served, and its release after that. */
export class ClusterWriter {
  readonly task: Task;
  private due = true;
  private readonly leaseTimer: Debounce;
  private seen: ObjectInfo | string;

  constructor(private readonly deps: MemberDependencies) {
    this.task = new Task(deps.io);
    this.leaseTimer = new Debounce(deps.io, () => this.enqueue());
    this.seen = deps.caches.cluster(deps.name);
  }

  enqueue(): void {
    this.due = true;
  }

  /** The cache holds no status, so the cluster is read after any change that may have been to its status. */
  clusterChanged(): void {
    const cluster = this.deps.caches.cluster(this.deps.name);
    this.due ||= !isRelabelled(this.seen, cluster);
    this.seen = cluster;
  }

  reconcile(mode: Mode, health: MemberHealth): void {
    const { its, name } = this.deps;
    if (!this.due || !this.task.free) return;
    this.due = false;
    this.task.run(
      mode === 'departing' ? releaseMember(its, name).then(() => undefined) : recordMember(this.deps, health),
      (renewInMs) => {
        this.leaseTimer.cancel();
        if (renewInMs !== undefined) this.leaseTimer.schedule(renewInMs);
      },
      () => this.enqueue(),
    );
  }
}

/** Whether only its labels or annotations have changed, in no way that affects what is written here. */
function isRelabelled(before: ObjectInfo | string, after: ObjectInfo | string): boolean {
  if (typeof before === 'string' || typeof after === 'string') return false;
  const alike = (part: (cluster: ObjectInfo) => unknown): boolean => isDeepStrictEqual(part(before), part(after));
  return (
    !alike(({ labels, options }) => [labels, options]) &&
    alike((cluster) => [cluster.uid, modeOf(cluster), cluster.finalizers, cluster.unreachable])
  );
}

/**
 * Adds the finalizer, so that a deletion is seen before the works go, and reports whether the member answers.
 * Resolves to when the cluster's Lease is next due, if OCM's controllers run on the hub.
 */
async function recordMember(deps: MemberDependencies, health: MemberHealth): Promise<number | undefined> {
  const { its, name } = deps;
  let cluster = await its.get<Cluster>(CLUSTERS, { name });
  if (cluster === undefined || modeOf(infoOf(CLUSTERS, cluster.metadata)) === 'departing') return undefined;
  const { finalizers = [] } = cluster.metadata;
  if (!finalizers.includes(MEMBER_FINALIZER)) {
    const metadata = { ...preconditionsOf(cluster.metadata), finalizers: [...finalizers, MEMBER_FINALIZER] };
    cluster = await its.mergePatch<typeof cluster>(CLUSTERS, { name }, { metadata });
  }
  const stored = cluster.status?.conditions ?? [];
  const periodMs = (cluster.spec?.leaseDurationSeconds || DEFAULT_LEASE_SECONDS) * 1000;
  // It is renewed during an outage too, or OCM would replace the cause with its own Unknown.
  const hasLease = await renewLease(its, name, periodMs).catch((error: unknown) => {
    if (!stored.some(({ reason }) => reason === LEASE_LAPSED)) return false;
    // While the Lease is stale, OCM would undo any write of the condition at once.
    const fix = 'Grant Bindery "get" and "patch" on it.';
    throw new Error(`The Lease of ManagedCluster ${name} has lapsed. ${messageOf(error)}. ${fix}`, { cause: error });
  });
  if (health.state !== 'unknown') await recordStatus(deps, cluster, health);
  const acceptedByOcm = stored.some(({ type, message }) => type === ACCEPTED.type && message !== ACCEPTED.message);
  return hasLease || acceptedByOcm ? periodMs : undefined;
}

/**
 * Renews the Lease that OCM's hub controllers make for a cluster, as the cluster's agent would. Resolves to whether
 * there is one: a hub without those controllers has none, and nothing is written to it.
 */
async function renewLease(its: KubeClient, cluster: string, periodMs: number): Promise<boolean> {
  const address = { namespace: cluster, name: LEASE_NAME };
  const lease = await its.get<KubeObject & { spec?: { renewTime?: string } }>(LEASES, address);
  if (lease === undefined) return false;
  if (Date.now() - Date.parse(lease.spec?.renewTime ?? '') < periodMs / 2) return true;
  // The server insists on microseconds.
  const renewTime = new Date().toISOString().replace('Z', '000Z');
  const metadata = { resourceVersion: lease.metadata.resourceVersion };
  await its.mergePatch(LEASES, address, { metadata, spec: { renewTime } });
  return true;
}

async function recordStatus(deps: MemberDependencies, cluster: Cluster, health: MemberHealth): Promise<void> {
  const { its, name, telemetry } = deps;
  const stored = cluster.status?.conditions ?? [];
  const wanted = conditionsFor(health, stored);
  const kept = stored.filter(({ type }) => type !== RENEWAL_FAILED || wanted.some((each) => each.type === type));
  const conditions = withConditions(kept, wanted, new Date());
  const kubernetes = health.state === 'up' ? health.version : undefined;
  const version = kubernetes && kubernetes !== cluster.status?.version?.kubernetes ? { kubernetes } : undefined;
  if (version === undefined && isDeepStrictEqual(stored, conditions)) return;
  const patch = { metadata: preconditionsOf(cluster.metadata), status: { conditions, version } };
  await its.mergePatch(CLUSTERS, { name }, patch, 'status');
  // Events follow the stored condition, so that a restart does not repeat them.
  const was = stored.find(({ type }) => type === AVAILABLE)?.status;
  const about = { client: its, of: CLUSTERS, object: cluster.metadata };
  if (health.state === 'down' && was === 'True') {
    telemetry.notify({ ...about, type: 'Warning', reason: 'Unreachable', message: health.why });
  } else if (health.state === 'up' && was === 'False') {
    telemetry.notify({ ...about, type: 'Normal', reason: 'Reachable', message: 'The cluster answers again.' });
  }
}

function conditionsFor(health: MemberHealth, stored: readonly StoredCondition[]): Condition[] {
  const type = AVAILABLE;
  if (health.state === 'down') {
    const storedMessage = stored.find((each) => each.type === type && each.status === 'False')?.message ?? '';
    const message = isSameOutage(storedMessage, health.why) ? storedMessage : health.why;
    return [{ type, status: 'False', reason: 'ManagedClusterKubeAPIServerUnavailable', message }];
  }
  const failure = health.state === 'up' ? health.renewalFailure : undefined;
  return [
    // OCM's hub controller owns this condition where it runs, and would undo every change to it.
    ...(stored.some((each) => each.type === ACCEPTED.type) ? [] : [ACCEPTED]),
    JOINED,
    trueCondition(type, 'ManagedClusterAvailable', 'Managed cluster is available'),
    ...(failure ? [trueCondition(RENEWAL_FAILED, RENEWAL_FAILED, failure)] : []),
  ];
}

function trueCondition(type: string, reason: string, message: string): Condition {
  return { type, status: 'True', reason, message };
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
  // Where they cannot be listed, none was written.
  await deleteWorkStatuses(its, name).catch(ignoring(403, 404));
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

function preconditionsOf({ uid, resourceVersion }: Metadata): object {
  return { uid, resourceVersion };
}
