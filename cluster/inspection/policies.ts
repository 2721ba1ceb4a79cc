import type { ReportedStatus } from '../../src/api/policy.js';
import { clusterState } from '../../src/cache/rollup.js';
import { stillRemoving } from '../../src/cache/terminating-works.js';
import { isExpansionFailure } from '../../src/controllers/transport/customiser.js';
import type { Hub } from '../../src/hub/hub.js';
import { hasTemplates } from '../../src/model/object-info.js';
import type { Verdict } from '../../src/model/policy/verdict.js';
import { follows } from '../../src/model/work/render-hash.js';
import type { Work } from '../../src/model/work/work.js';
import type { PolicyDetail, State } from '../console/wire.js';

const LEAVING = 'The cluster is no longer selected, and its ManifestWorks have not been removed yet.';
const RECUSTOMISING = 'Its ManifestWorks were made with earlier properties or transforms.';
const UNRESOLVED = 'No replica has reported on this generation yet.';

export interface Summary extends Pick<PolicyDetail, 'conditions' | 'errors'> {
  readonly objects: number;
  /** Whether its status is for its present generation. Until then, works that are applied may be the old ones. */
  readonly observed: boolean;
}

/** What the caches say of a policy, or of a Binding that was written by hand. */
export function summaryOf(hub: Hub, name: string): Summary | undefined {
  const [policy, binding] = [hub.policies.items.get(name), hub.bindings.items.get(name)];
  if (policy === undefined && binding === undefined) return undefined;
  const status: ReportedStatus | undefined = (policy ?? binding)?.status;
  const { clusterScope = [], namespaceScope = [] } = binding?.spec?.workload ?? {};
  return {
    objects: status?.objects ?? clusterScope.length + namespaceScope.length,
    observed: status?.observedGeneration === (policy ?? binding)?.metadata.generation,
    conditions: (status?.conditions ?? []).map(({ type, status: holds, reason, message, lastTransitionTime }) => ({
      type,
      status: holds,
      reason,
      message,
      lastTransitionTime,
    })),
    // The claim's own are known here even while no replica writes the status.
    errors: [...new Set([...hub.policy(name).problems, ...(status?.errors ?? [])])],
  };
}

export function inventory(hub: Hub): string[] {
  return [...hub.clusters.items.values()].map(({ name }) => name);
}

/** The clusters that it has works for or names outright. The inventory may lack them. */
export function namedClusters(hub: Hub, policy: string): string[] {
  const leaving = stillRemoving(hub, policy).map(({ cluster }) => cluster);
  return [...hub.works.clustersOf(policy), ...leaving, ...(hub.policy(policy).listed?.clusters ?? [])];
}

/** Undefined if the policy neither selects the cluster nor has anything left there. */
export function cellOf(
  hub: Hub,
  policy: string,
  cluster: string,
  verdict: Verdict,
  { objects, observed, conditions, errors }: Summary,
): { state: State; message?: string } | undefined {
  const hasWorks = hub.works.hasMailbox(policy, cluster) || stillRemoving(hub, policy, cluster).length > 0;
  if (verdict !== 'yes' && !hasWorks) return undefined;
  const cell = clusterState(hub, policy, cluster, objects > 0);
  if (cell.state !== 'upToDate') return cell;
  if (verdict === 'no') return { state: 'pending', message: LEAVING };
  const paused = conditions.find(({ reason }) => reason === 'ReconcilePaused');
  if (paused) return { state: 'pending', message: paused.message };
  // Only the replica that delivers the policy knows that a template fails, and it tells the others through status.
  const unexpanded = errors.find((error) => isExpansionFailure(error, cluster));
  if (unexpanded !== undefined) return { state: 'failing', message: unexpanded };
  if (hub.works.inMailbox(policy, cluster).some((work) => isOutdated(hub, work))) {
    return { state: 'pending', message: RECUSTOMISING };
  }
  return observed ? cell : { state: 'pending', message: UNRESOLVED };
}

/** A changed property or transform raises no generation, so the policy's status cannot show that it is behind. */
function isOutdated(hub: Hub, work: Work): boolean {
  const cluster = hub.cluster(work.cluster);
  if (work.hub === undefined || !hub.transforms.synced || typeof cluster === 'string') return false;
  return work.entries.some(({ ref, renderHash, uid }) => {
    const object = hub.object(ref);
    if (uid === '' || typeof object === 'string' || (hasTemplates(object) && !hub.properties.synced)) return false;
    const properties = hasTemplates(object) ? hub.properties.of(cluster) : undefined;
    return !follows(renderHash, { removals: hub.transforms.removalsFor(ref), properties });
  });
}

export function policyDetail(hub: Hub, name: string): PolicyDetail | undefined {
  const summary = summaryOf(hub, name);
  if (summary === undefined) return undefined;
  const policy = hub.policy(name);
  const candidates = new Set([...inventory(hub), ...namedClusters(hub, name)]);
  const clusters = [...candidates].sort().flatMap((cluster) => {
    const cell = cellOf(hub, name, cluster, policy.matchCluster(cluster, hub), summary);
    return cell ? [{ name: cluster, state: cell.state, message: cell.message }] : [];
  });
  return { name, conditions: summary.conditions, errors: summary.errors, clusters };
}
