import { ENVELOPES } from '../../../api/envelope.js';
import type { ObjectRef } from '../../../api/identity.js';
import type { AnyCache } from '../../../cache/cache.js';
import type { CacheReader, Caches } from '../../../cache/caches.js';
import { envelopeProblems } from '../../../cache/envelope-problems.js';
import { isDirect } from '../../../model/cluster-record.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { tooLargeToPull } from '../../../model/work/size.js';
import { obtain } from '../../../util/collections.js';
import { someOf } from '../../../util/text.js';
import { Contents } from '../contents.js';
import { ReadReferences } from '../dependencies.js';
import type { Observer } from '../observer.js';
import { gapsIn } from '../views.js';
import type { Change, Move, Planned } from './change.js';
import { Comparison } from './compare.js';
import { diffManifests } from './diff.js';
import { dryRunEdits } from './dry-run.js';
import { isOfType, missingNamespaces, readEdits, type Namespacing } from './edits.js';
import { warnOfIdleImages } from './idle-images.js';
import { warnOfOtherAppliers } from './last-applied.js';
import { loadOverrides, loadRuleInputs } from './overrides.js';
import { problemsOf, warningsOn } from './problems.js';
import { findPruned, type Pruning } from './prune.js';
import { namesInReach } from './reach.js';
import { warnOfRestarts } from './restarts.js';
import { loadStrategies, planRollouts, type PlannedRollout } from './rollouts.js';
import { Simulation } from './simulation.js';
import { PlanError, type Input } from './sources.js';
import { markFromMembers, markOtherHubs } from './takeovers.js';
import { whyUnseen } from './unseen.js';

export interface Plan {
  readonly changes: readonly Change[];
  readonly warnings: readonly string[];
  /** Absent if there are none. */
  readonly moves?: readonly Move[];
  /** The stages of the staged policies that the changes concern. Absent if there are none. */
  readonly rollouts?: readonly PlannedRollout[];
  /** The hub's objects that would be deleted. Absent unless pruning was asked for. */
  readonly pruned?: readonly Omit<ObjectRef, 'key'>[];
}

export interface PlanOptions {
  readonly namespacing: Namespacing;
  /** The controller's `--max-size-wrapped`. */
  readonly maxSizeWrapped: number;
  readonly pruning?: Pruning | undefined;
  readonly serverDryRun?: boolean | undefined;
  /** No member is read. */
  readonly hubOnly?: boolean | undefined;
}

/** What applying the inputs would change on each cluster. Rejects with a PlanError if any part cannot be told. */
export async function plan(observer: Observer, inputs: readonly Input[], options: PlanOptions): Promise<Plan> {
  const { caches } = observer;
  const [{ edits: merged, catalog }] = await Promise.all([
    readEdits(observer, inputs, options.namespacing),
    observer.load(caches.clusters),
    observer.loadOptional(caches.bindings),
    observer.loadOptional(caches.transforms),
  ]);
  const needsEnvelopes = caches.envelopes.isNeeded || merged.some(({ ref }) => isOfType(ref, ENVELOPES));
  requireKnown(caches, [
    caches.clusters,
    caches.bindings,
    caches.transforms,
    needsEnvelopes ? caches.envelopes : undefined,
  ]);
  const { edits, warnings } = options.serverDryRun
    ? await dryRunEdits(observer, merged)
    : { edits: merged, warnings: [] };
  const pruned = options.pruning && (await findPruned(observer, edits, options.pruning));
  const changed = edits.filter(({ live, next }) => live !== next);
  const missing = await missingNamespaces(changed);
  const simulation = new Simulation(observer, catalog, [...changed, ...(pruned ?? [])], [...missing.keys()]);
  const after = simulation.caches;
  await Promise.all([loadOverrides(observer, simulation), loadStrategies(observer, simulation, edits)]);
  const problems = edits.flatMap((edit) => problemsOf(edit, after));
  if (problems.length > 0) throw new PlanError(problems);

  const readsNamespaces = simulation.versionsOf(after.policyIndex.names()).some((policy) => policy.namespaceClass);
  if (readsNamespaces) await observer.load(caches.namespaces);
  simulation.catchUp();
  const names = namesInReach(caches, after, simulation.changes);
  const unseen = await whyUnseen(observer, simulation, names);
  if (unseen.length > 0) throw new PlanError(unseen);
  const { planned, moves, warnings: remarks } = await compare(observer, simulation, names);
  addDetails(planned, after, options.maxSizeWrapped);
  const { rollouts, warnings: ofRollouts } = planRollouts(caches, after, { names, planned, edits: changed });
  const problemsIn = (policy: CompiledPolicy): string[] => [
    ...policy.problems,
    ...envelopeProblems(after, policy, () => []),
  ];
  warnings.push(
    ...[...missing].map(([name, where]) => `${where}: namespace ${name} does not exist; create it first.`),
    ...edits.flatMap((edit) => warningsOn(edit, after)),
    ...warnOfOtherAppliers(edits),
    ...names.flatMap((name) => problemsIn(after.policy(name)).map((problem) => `BindingPolicy ${name}: ${problem}`)),
    ...remarks,
    ...ofRollouts,
    ...(await warnOfRestarts(observer, planned)),
    ...(await markOtherHubs(observer, planned)),
    ...(options.hubOnly ? [] : await markFromMembers(observer, after, planned)),
  );
  const changes = sorted(planned.map(({ change }) => change));
  const deleted = pruned?.map(({ ref: { group, resource, namespace, name } }) => ({
    group,
    resource,
    namespace,
    name,
  }));
  return {
    changes,
    warnings: [...warnings, ...whyBlocked(changes)],
    ...(moves.length > 0 && { moves: sorted(moves) }),
    ...(rollouts.length > 0 && { rollouts }),
    ...(deleted && { pruned: sorted(deleted) }),
  };
}

/** Only a comparison finds out what must be read. So this compares, reads, and compares again until nothing is new. */
async function compare(observer: Observer, simulation: Simulation, names: readonly string[]): Promise<Comparison> {
  const { caches } = observer;
  const after = simulation.caches;
  const contents = { before: new Contents(caches), after: new Contents(after) };
  const needed = new Set<AnyCache | undefined>();
  const loadTypes = async (of: readonly CompiledPolicy[]): Promise<void> => {
    const types = of.flatMap((policy) => policy.types).filter((type) => caches.catalog.find(type));
    await Promise.all(types.map((type) => observer.loadType(type)));
    for (const type of types) needed.add(caches.cacheOf(type));
    if (of.some((policy) => policy.namespaceClass)) needed.add(caches.namespaces);
    if (!of.some((policy) => policy.dependencies)) return;
    await observer.loadProfiles();
    if (caches.profiles.expected) needed.add(caches.profiles);
  };
  await loadTypes(simulation.versionsOf(names));
  for (const cache of await loadRuleInputs(observer, simulation, names)) needed.add(cache);
  for (;;) {
    requireKnown(caches, [...needed]);
    simulation.catchUp();
    for (const [object, body] of simulation.bodies()) contents.after.setBody(object, body);
    caches.references = new ReadReferences(caches, contents.before);
    after.references = new ReadReferences(after, contents.after);
    const comparison = new Comparison(caches, after, contents, names);
    const { lacks, errors } = comparison;
    const had = needed.size;
    await loadTypes([...lacks.policies]);
    if (lacks.works) await observer.load(caches.works).then(() => needed.add(caches.works));
    if (lacks.properties) await observer.load(caches.properties).then(() => needed.add(caches.properties));
    const reading = [contents.before, contents.after].filter(({ wantsBodies }) => wantsBodies);
    const unread = (await Promise.all(reading.map((each) => each.readWanted(observer.reader)))).find(Boolean);
    if (unread !== undefined) throw new PlanError([unread]);
    if (needed.size > had || reading.length > 0) continue;
    for (const { name } of lacks.policies) errors.add(`What ${name} selects is not known; see its status.`);
    if (errors.size > 0) throw new PlanError([...errors]);
    for (const warning of warnOfIdleImages(caches, after, contents.after)) comparison.warnings.add(warning);
    return comparison;
  }
}

function requireKnown(caches: Caches, needed: readonly (AnyCache | undefined)[]): void {
  const gaps = gapsIn(caches, needed);
  if (gaps.length > 0) throw new PlanError(gaps);
}

/** Adds each update's diff, and says which objects are too large for their cluster. */
function addDetails(planned: readonly Planned[], after: CacheReader<'cluster'>, maxSizeWrapped: number): void {
  // Most clusters get the same manifests, and they share one diff.
  const diffs = new Map<string, Change['diff']>();
  for (const each of planned) {
    if (each.delivery === undefined) continue;
    const { manifest, previous } = each.delivery;
    const diff = previous && obtain(diffs, previous.hash + manifest.hash, () => diffManifests(previous, manifest));
    const cluster = after.cluster(each.change.cluster);
    const isPull = typeof cluster === 'string' || !isDirect(cluster);
    const blocked = isPull ? tooLargeToPull(each.ref, manifest, maxSizeWrapped) : undefined;
    each.change = { ...each.change, diff, blocked };
  }
}

function whyBlocked(changes: readonly Change[]): string[] {
  const clusters = new Map<string, string[]>();
  for (const { blocked, cluster } of changes) if (blocked) obtain(clusters, blocked, () => []).push(cluster);
  return [...clusters].map(([why, names]) => `On ${someOf(names)}: ${why}`);
}

function sorted<T extends Omit<ObjectRef, 'key'> & { cluster?: string }>(items: readonly T[]): T[] {
  const keyOf = ({ cluster, group, resource, namespace, name }: T): string =>
    [cluster, group, resource, namespace, name].join(' ');
  return items.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
}
