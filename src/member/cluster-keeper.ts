import { isDeepStrictEqual } from 'node:util';
import { withConditions, type Condition, type Finding } from '../api/conditions.js';
import { MEMBER_FINALIZER } from '../api/marks.js';
import type { KubeObject } from '../api/object.js';
import { CLUSTERS } from '../api/well-known.js';
import type { Hub } from '../hub/hub.js';
import type { Workplace } from '../hub/workplace.js';
import { Lane } from '../runtime/lane.js';
import { infoOf, type ObjectInfo } from '../store/object-info.js';
import { modeOf, preconditionsOf, releaseMember, type Mode } from './cluster-record.js';
import type { Reach } from './link.js';

const AVAILABLE = 'ManagedClusterConditionAvailable';
/** Present only while it is true. */
const RENEWAL_FAILED = 'TokenRenewalFailed';

interface ClusterStatus {
  conditions?: Condition[];
  version?: { kubernetes?: string };
}

/** Writes a direct member's ManagedCluster: its finalizer and status while it is served, and its release after that. */
export class ClusterKeeper {
  private readonly lane: Lane;
  private due = true;
  private seen: ObjectInfo | string;

  constructor(private readonly at: Workplace) {
    this.lane = new Lane(at.io);
    this.seen = at.hub.cluster(at.name);
  }

  get error(): string | undefined {
    return this.lane.error;
  }

  touch(): void {
    this.due = true;
  }

  /** The cache holds no status, so any change that may have been to that costs a read. */
  clusterChanged(): void {
    const cluster = this.at.hub.cluster(this.at.name);
    this.due ||= !isRelabelled(this.seen, cluster);
    this.seen = cluster;
  }

  advance(mode: Mode, reach: Reach): void {
    const { hub, name } = this.at;
    if (!this.due || !this.lane.free) return;
    this.due = false;
    const write = mode === 'departing' ? releaseMember(hub.its, name) : recordMember(hub, name, reach);
    this.lane.run(
      write,
      () => undefined,
      () => this.touch(),
    );
  }
}

/** Its labels or annotations differ, and nothing that bears on what is written here. */
function isRelabelled(before: ObjectInfo | string, after: ObjectInfo | string): boolean {
  if (typeof before === 'string' || typeof after === 'string') return false;
  const alike = (part: (cluster: ObjectInfo) => unknown): boolean => isDeepStrictEqual(part(before), part(after));
  return (
    !alike(({ labels, options }) => [labels, options]) &&
    alike((cluster) => [cluster.uid, modeOf(cluster), cluster.finalizers, cluster.unreachable])
  );
}

/** Holds the finalizer, so that a deletion is seen before the works go, and reports whether the member answers. */
async function recordMember({ its, telemetry }: Hub, name: string, reach: Reach): Promise<void> {
  let cluster = await its.get<KubeObject & { status?: ClusterStatus }>(CLUSTERS, { name });
  if (cluster === undefined || modeOf(infoOf(CLUSTERS, cluster.metadata)) === 'departing') return;
  const { finalizers = [] } = cluster.metadata;
  if (!finalizers.includes(MEMBER_FINALIZER)) {
    const metadata = { ...preconditionsOf(cluster.metadata), finalizers: [...finalizers, MEMBER_FINALIZER] };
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
    { metadata: preconditionsOf(cluster.metadata), status: { conditions, version } },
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
