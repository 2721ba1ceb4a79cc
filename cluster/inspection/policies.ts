import { describe } from '../../src/api/identity.js';
import type { ReportedStatus } from '../../src/api/policy.js';
import type { CacheReader } from '../../src/cache/caches.js';
import { clusterHealth, type HealthCaches } from '../../src/cache/health.js';
import { clusterState } from '../../src/cache/rollup.js';
import { stillRemoving } from '../../src/cache/terminating-works.js';
import { CONFLICT } from '../../src/controllers/policy/diagnosis.js';
import { latestRecord } from '../../src/controllers/transport/unwritten-records.js';
import { decisionOf, heldRevision } from '../../src/model/work/rollout-mark.js';
import type { Work } from '../../src/model/work/work.js';
import { inputsOf, isRenderedWith, isRenderFailure } from '../../src/stages/render/rendering.js';
import { digestOf } from '../../src/stages/rollout/history.js';
import { isStaged } from '../../src/tools/query/rollout/access.js';
import { reportOf, viewOf, type ReportCaches } from '../../src/tools/query/rollout/report.js';
import type { DeliveryCaches } from '../../src/tools/query/views.js';
import { GOOD_WHEN_TRUE, type HealthState, type PolicyDetail, type PolicyRow } from '../console/wire.js';

const LEAVING = 'The cluster is no longer selected, and its ManifestWorks have not been removed yet.';
export const RECUSTOMISING = 'Its ManifestWorks were made with earlier properties, transforms or Overrides.';
const UNRESOLVED = 'No replica has reported on this generation yet.';
const UNCUT = "The hub's present content is in no revision yet.";
const UNKNOWN = 'Its ManifestWorks are not known.';
const BEHIND = { state: 'Progressing', message: 'the cluster is not up to date' } as const;

type Cell = ReturnType<typeof clusterState>;

export type CellCaches = DeliveryCaches & CacheReader<'rollouts' | 'revisions' | 'policyIndex' | 'waits'>;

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

/** A policy's row without its cells. */
export function headOf(caches: DeliveryCaches, name: string, summary: Summary): Omit<PolicyRow, 'cells'> {
  const flags = summary.conditions
    .filter(({ type, status }) => status === 'True' && !GOOD_WHEN_TRUE.includes(type))
    .map(({ type }) => type);
  if (summary.conditions.some(({ type, status }) => type === 'DependenciesFound' && status === 'False')) {
    flags.push('DependenciesMissing');
  }
  // The cells of a release that has failed are only pending.
  const { reason = '' } = summary.conditions.find(({ type }) => type === 'RolledOut') ?? {};
  if (['Halted', 'RollingBack', 'RolledBack'].includes(reason)) flags.push(reason);
  if (caches.policies.items.get(name)?.metadata.deletionTimestamp !== undefined) flags.unshift('Deleting');
  return { name, objects: summary.objects, errors: summary.errors.length, flags };
}

/** Sorted. */
export function inventory(caches: DeliveryCaches): string[] {
  return [...caches.clusters.items.values()].map(({ name }) => name).sort();
}

/** The clusters that it has works for or names outright. The inventory may lack them. */
export function namedClusters(caches: DeliveryCaches, policy: string): string[] {
  const leaving = stillRemoving(caches, policy).map(({ cluster }) => cluster);
  return [...caches.works.clustersOf(policy), ...leaving, ...(caches.policy(policy).listed?.clusters ?? [])];
}

/** Only for the policy's owner. Undefined if the policy neither selects the cluster nor has anything left there. */
export function cellOf(caches: CellCaches, policy: string, cluster: string, summary: Summary): Cell | undefined {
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
  const unexpanded = errors.find((error) => isRenderFailure(error, cluster));
  if (unexpanded !== undefined) return { state: 'failing', message: unexpanded };
  if (caches.works.inMailbox(policy, cluster).some((work) => isOutdated(caches, work))) {
    return { state: 'pending', message: RECUSTOMISING };
  }
  const behind = objects > 0 ? whyBehind(caches, policy, cluster) : undefined;
  if (behind !== undefined) return { state: 'pending', message: behind };
  const held = heldBack(caches, policy, cluster, summary);
  if (held !== undefined) return held;
  return observed ? cell : { state: 'pending', message: UNRESOLVED };
}

/** Works can be applied while a change is kept out of them, as of an object that another policy is rolling out. */
function heldBack(caches: CellCaches, policy: string, cluster: string, { conditions }: Summary): Cell | undefined {
  const waits = caches.waits.get(policy) ?? [];
  const own = waits.filter((wait) => wait.cluster === cluster);
  const wait = own.find(({ failed }) => failed) ?? own[0];
  if (wait) return { state: wait.failed ? 'failing' : 'pending', message: wait.message };
  // Just after a takeover only the status knows of the wait, and it does not name every cluster.
  const conflict = conditions.find(({ type, status }) => type === CONFLICT && status === 'True');
  const isWaiting = conditions.some(({ type, reason }) => type === 'Ready' && reason === 'Waiting');
  return waits.length === 0 && conflict && isWaiting ? { state: 'pending', message: conflict.message } : undefined;
}

/** A staged policy's works can be applied, and still hold an earlier revision than the hub's content. */
function whyBehind(caches: CellCaches, policy: string, cluster: string): string | undefined {
  if (!isStaged(caches, caches.policy(policy))) return undefined;
  const head = caches.revisions?.head(policy) ?? 'unknown';
  if (head === 'unknown' || !head.isCurrent || head.latest === undefined) return UNCUT;
  const held = heldRevision(caches.works.inMailbox(policy, cluster))?.revision;
  if (held !== undefined && digestOf(held) === digestOf(head.latest)) return undefined;
  return `It holds ${held === undefined ? 'no whole revision' : `revision ${held}`}, and the hub's content is ${head.latest}.`;
}

/** Only for the policy's owner. What runs on a cluster that is not up to date may be an earlier version. */
export function healthCellOf(
  caches: DeliveryCaches & HealthCaches,
  policy: string,
  cluster: string,
  delivery: Cell['state'],
): { state: HealthState; message?: string } {
  const { health, ref } = clusterHealth(caches, policy, cluster);
  if (health.state === 'Healthy') return delivery === 'upToDate' ? { state: 'Healthy' } : BEHIND;
  return { state: health.state, message: ref ? `${describe(ref)}: ${health.message}` : health.message };
}

/** What any replica can say without the policy's works. Undefined if the policy does not select the cluster. */
export function unknownCell(caches: DeliveryCaches, policy: string, cluster: string): Cell | undefined {
  if (caches.policy(policy).matchCluster(cluster, caches) !== 'yes') return undefined;
  const record = caches.cluster(cluster);
  const unreachable = typeof record === 'string' ? undefined : record.unreachable;
  return unreachable === undefined
    ? { state: 'pending', message: UNKNOWN }
    : { state: 'unreachable', message: unreachable };
}

/** A changed property, transform or Override raises no generation, so the policy's status cannot show that it is behind. */
function isOutdated(caches: DeliveryCaches, work: Work): boolean {
  if (work.hub === undefined || typeof caches.cluster(work.cluster) === 'string') return false;
  const policy = caches.policy(work.binding);
  return work.entries.some((entry) => {
    const object = caches.object(entry.ref);
    // What is made from a revision does not follow the hub's transforms and Overrides until the rollout does.
    if (entry.uid === '' || typeof object === 'string' || decisionOf(entry) !== undefined) return false;
    const target = { policy, object, cluster: work.cluster };
    const inputs = inputsOf(caches, target);
    if ('problem' in inputs) return inputs.state === 'blocked';
    // It is enough that the work holds the winner's rendering. A conflict is told through status.
    const overrides = inputs.overrides && { ...inputs.overrides, overruled: undefined };
    return !isRenderedWith(target, latestRecord(entry, work.cluster), { ...inputs, overrides });
  });
}

/** Only for the policy's owner. */
export function policyDetail(caches: CellCaches & ReportCaches, name: string): PolicyDetail | undefined {
  const detail = detailOf(caches, name, (cluster, summary) => cellOf(caches, name, cluster, summary));
  const health = detail?.clusters.map((each) => ({
    name: each.name,
    ...healthCellOf(caches, name, each.name, each.state),
  }));
  const view = viewOf(caches, caches.policy(name));
  return detail && { ...detail, health, rollout: view && reportOf(view) };
}

/** Stands in for an answer that the policy's owner has not given. */
export function unknownDetail(caches: DeliveryCaches, name: string, why: string): PolicyDetail | undefined {
  const detail = detailOf(caches, name, (cluster) => unknownCell(caches, name, cluster));
  return detail && { ...detail, unknown: `Its state on the clusters is not known: ${why}.` };
}

/** The owner's watch may be behind an edit of the policy that this replica has seen. */
export function withLaterEdit(caches: DeliveryCaches, detail: PolicyDetail): PolicyDetail {
  if (summaryOf(caches, detail.name)?.observed) return detail;
  const clusters = detail.clusters.map((each) =>
    each.state === 'upToDate' ? { name: each.name, state: 'pending' as const, message: UNRESOLVED } : each,
  );
  const health = detail.health?.map((each) => (each.state === 'Healthy' ? { ...each, ...BEHIND } : each));
  return { ...detail, clusters, health };
}

function detailOf(
  caches: DeliveryCaches,
  name: string,
  cellOn: (cluster: string, summary: Summary) => Cell | undefined,
): PolicyDetail | undefined {
  const summary = summaryOf(caches, name);
  if (summary === undefined) return undefined;
  const candidates = new Set([...inventory(caches), ...namedClusters(caches, name)]);
  const clusters = [...candidates].sort().flatMap((cluster) => {
    const cell = cellOn(cluster, summary);
    return cell ? [{ name: cluster, state: cell.state, message: cell.message }] : [];
  });
  return { name, conditions: summary.conditions, errors: summary.errors, clusters };
}
