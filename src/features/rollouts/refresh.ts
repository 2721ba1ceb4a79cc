// Consistent reads for a rollout. What they find enters the caches, from which the decision is then made as ever.
import { BINDING_LABEL } from '../../api/marks.js';
import type { KubeObject, ObjectName } from '../../api/object.js';
import type { PolicyState, PolicyStateSpec } from '../../api/policy-state.js';
import { WORKS } from '../../api/well-known.js';
import type { Cached, Lister } from '../../cache/cache.js';
import type { Reader } from '../../cache/reader.js';
import type { StoredApproval } from '../../cache/rollout-cache.js';
import { compareRevisions } from '../../kube/revision.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { recordOf } from '../../model/rollout/state.js';
import { shortName } from '../../model/work/names.js';
import type { Work } from '../../model/work/work.js';
import type { RolloutDependencies } from './dependencies.js';
import { awaitWatches } from './watches.js';

// For more clusters than this, one list costs less than a read of each work.
const FEW_CLUSTERS = 8;
const NONE = { decision: -1 };

/** Brings these clusters up to date, with the policy's works there and their WorkStatuses, and then its own objects. */
export async function refresh(
  deps: RolloutDependencies,
  policy: CompiledPolicy,
  clusters: readonly string[] | 'all',
): Promise<{ readonly isStateBehind: boolean }> {
  const { caches, verifier } = deps;
  const { works, workStatuses, rollouts } = caches;
  const worksOfClusters = (): Work[] =>
    clusters === 'all' ? worksOf(deps) : clusters.flatMap((cluster) => works.inMailbox(policy.name, cluster));
  const isMany = clusters === 'all' || clusters.length > FEW_CLUSTERS;
  await Promise.all([
    awaitWatches(deps, isMany ? 'all' : clusters),
    ...(isMany ? [listWorks(deps)] : worksOfClusters().map((work) => read(verifier.its, works, work.metadata, work))),
  ]);
  const reports = worksOfClusters().flatMap(({ entries, cluster }) =>
    entries.flatMap(({ ref }) => workStatuses.reportFor(ref.key, cluster) ?? []),
  );
  const ofAgents = reports.filter(({ observation }) => observation === undefined);
  await Promise.all(ofAgents.map((report) => read(verifier.its, workStatuses, report.metadata, report)));
  // A decision is stored before any work bears its number. So a state that is read after a work cannot be behind it,
  // unless it was lost, or restored from a backup.
  const seen = worksOf(deps);
  const [state] = await Promise.all([
    read(verifier.wds, rollouts.states, policy, rollouts.states.items.get(policy.name)),
    ...policy.strategies.rollout.map((name) =>
      read(verifier.wds, rollouts.strategies, { name }, rollouts.strategies.items.get(name)),
    ),
    ...approvalsInPlay(deps).map((approval) => read(verifier.wds, rollouts.approvals, approval.metadata, approval)),
  ]);
  const spec = (state as PolicyState | undefined)?.spec;
  return { isStateBehind: isBehind(spec?.policyUid === policy.uid ? spec : undefined, seen) };
}

export function worksOf({ caches: { works }, name }: RolloutDependencies): Work[] {
  return [...works.clustersOf(name)].flatMap((cluster) => works.inMailbox(name, cluster));
}

/** Whether some work bears a decision that the state does not know of. */
export function isBehind(spec: PolicyStateSpec | undefined, works: readonly Work[]): boolean {
  return works.some(
    ({ rollout, cluster }) => rollout && rollout.decision > (recordOf(spec?.rollout, cluster) ?? spec ?? NONE).decision,
  );
}

/** Those that could open a stage, and so must not have been deleted. */
function approvalsInPlay({ caches: { rollouts, revisions }, name }: RolloutDependencies): StoredApproval[] {
  const head = revisions?.head(name);
  const state = rollouts.states.items.get(name)?.spec?.rollout;
  const inPlay = [state?.revision, typeof head === 'object' ? head.latest : undefined];
  // An undo may choose any earlier revision.
  return [...rollouts.approvals.under(name)].filter(
    ({ spec }) => state?.request !== undefined || inPlay.includes(spec?.revision),
  );
}

async function listWorks(deps: RolloutDependencies): Promise<void> {
  const { caches, its, name, verifier } = deps;
  const { works } = caches;
  const unlisted = new Map(worksOf(deps).map((work) => [work.key, work]));
  const labelSelector = `${works.source.labelSelector},${BINDING_LABEL}=${shortName(name)}`;
  const outdated: ObjectName[] = [];
  for await (const { metadata } of its.listItems(WORKS, { labelSelector, metadataOnly: true })) {
    const key = `${metadata.namespace}/${metadata.name}`;
    unlisted.delete(key);
    const cached = works.items.get(key)?.resourceVersion ?? '0';
    if (compareRevisions(metadata.resourceVersion, cached) > 0) outdated.push(metadata);
  }
  await Promise.all([
    ...outdated.map((at) => read(verifier.its, works, at, undefined)),
    ...[...unlisted.values()].map((work) => read(verifier.its, works, work.metadata, work)),
  ]);
}

async function read<T extends Cached>(
  reader: Reader,
  cache: Lister<T>,
  { name, namespace }: ObjectName,
  cached: T | undefined,
): Promise<KubeObject | undefined> {
  const found = await reader.get(cache.source.type, { name, namespace });
  if (found) cache.observe(found);
  else if (cached) cache.forget(cached);
  return found;
}
