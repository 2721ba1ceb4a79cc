import type { ReportedStatus } from '../../src/api/policy.js';
import { clusterState } from '../../src/cache/rollup.js';
import { stillRemoving } from '../../src/cache/terminating-works.js';
import { isExpansionFailure } from '../../src/controllers/transport/customiser.js';
import type { Work } from '../../src/model/work/work.js';
import { follows, renderInputsFor } from '../../src/stages/render/render.js';
import type { DeliveryCaches } from '../../src/tools/query/views.js';
import type { PolicyDetail } from '../console/wire.js';

const LEAVING = 'The cluster is no longer selected, and its ManifestWorks have not been removed yet.';
const RECUSTOMISING = 'Its ManifestWorks were made with earlier properties or transforms.';
const UNRESOLVED = 'No replica has reported on this generation yet.';

type Cell = ReturnType<typeof clusterState>;

interface Summary extends Pick<PolicyDetail, 'conditions' | 'errors'> {
  readonly objects: number;
  /** Whether its status is for its present generation. Until then, works that are applied may be the old ones. */
  readonly observed: boolean;
}

/** What the caches say of a policy, or of a Binding that was written by hand. */
export function summaryOf(caches: DeliveryCaches, name: string): Summary | undefined {
  const [policy, binding] = [caches.policies.items.get(name), caches.bindings.items.get(name)];
  if (policy === undefined && binding === undefined) return undefined;
  const status: ReportedStatus | undefined = (policy ?? binding)?.status;
  const { clusterScope = [], namespaceScope = [] } = binding?.spec?.workload ?? {};
  return {
    objects: status?.objects ?? clusterScope.length + namespaceScope.length,
    observed: status?.observedGeneration === (policy ?? binding)?.metadata.generation,
    conditions: (status?.conditions ?? []).map(({ type, status: holds, reason, message, lastTransitionTime }) => {
      return { type, status: holds, reason, message, lastTransitionTime };
    }),
    // Mistakes in the spec are known here even while no replica writes the status.
    errors: [...new Set([...caches.policy(name).problems, ...(status?.errors ?? [])])],
  };
}

export function inventory(caches: DeliveryCaches): string[] {
  return [...caches.clusters.items.values()].map(({ name }) => name);
}

/** The clusters that it has works for or names outright. The inventory may lack them. */
export function namedClusters(caches: DeliveryCaches, policy: string): string[] {
  const leaving = stillRemoving(caches, policy).map(({ cluster }) => cluster);
  return [...caches.works.clustersOf(policy), ...leaving, ...(caches.policy(policy).listed?.clusters ?? [])];
}

/** Undefined if the policy neither selects the cluster nor has anything left there. */
export function cellOf(caches: DeliveryCaches, policy: string, cluster: string, summary: Summary): Cell | undefined {
  const { objects, observed, conditions, errors } = summary;
  const verdict = caches.policy(policy).matchCluster(cluster, caches);
  const hasWorks = caches.works.hasMailbox(policy, cluster) || stillRemoving(caches, policy, cluster).length > 0;
  if (verdict !== 'yes' && !hasWorks) return undefined;
  const cell = clusterState(caches, policy, cluster, objects > 0);
  if (cell.state !== 'upToDate') return cell;
  if (verdict === 'no') return { state: 'pending', message: LEAVING };
  const paused = conditions.find(({ reason }) => reason === 'ReconcilePaused');
  if (paused) return { state: 'pending', message: paused.message };
  // Only the replica that delivers the policy knows that a template fails, and it tells the others through status.
  const unexpanded = errors.find((error) => isExpansionFailure(error, cluster));
  if (unexpanded !== undefined) return { state: 'failing', message: unexpanded };
  if (caches.works.inMailbox(policy, cluster).some((work) => isOutdated(caches, work))) {
    return { state: 'pending', message: RECUSTOMISING };
  }
  return observed ? cell : { state: 'pending', message: UNRESOLVED };
}

/** A changed property or transform raises no generation, so the policy's status cannot show that it is behind. */
function isOutdated(caches: DeliveryCaches, work: Work): boolean {
  if (work.hub === undefined || typeof caches.cluster(work.cluster) === 'string') return false;
  return work.entries.some(({ ref, renderHash, uid }) => {
    const object = caches.object(ref);
    const inputs = uid === '' || typeof object === 'string' ? undefined : renderInputsFor(caches, object, work.cluster);
    return inputs !== undefined && !follows(renderHash, inputs);
  });
}

export function policyDetail(caches: DeliveryCaches, name: string): PolicyDetail | undefined {
  const summary = summaryOf(caches, name);
  if (summary === undefined) return undefined;
  const candidates = new Set([...inventory(caches), ...namedClusters(caches, name)]);
  const clusters = [...candidates].sort().flatMap((cluster) => {
    const cell = cellOf(caches, name, cluster, summary);
    return cell ? [{ name: cluster, state: cell.state, message: cell.message }] : [];
  });
  return { name, conditions: summary.conditions, errors: summary.errors, clusters };
}
