import { typeKey } from '../../../api/identity.js';
import { BINDINGS, POLICIES, TRANSFORMS } from '../../../api/well-known.js';
import type { AnyCache } from '../../../cache/cache.js';
import type { Hub } from '../../../hub/hub.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { Contents } from '../contents.js';
import { gapsIn } from '../gaps.js';
import type { Observer } from '../observer.js';
import { Comparison, type Change, type Side } from './compare.js';
import { missingNamespaces, readEdits, type Edit, type Namespacing } from './edits.js';
import { Future } from './future.js';
import { namesInReach } from './reach.js';
import { PlanError, type Input } from './sources.js';
import { pathIn } from './validate.js';

export interface Plan {
  readonly changes: readonly Change[];
  readonly warnings: readonly string[];
}

/** What applying the inputs would change on each cluster. Rejects with a PlanError if any part cannot be told. */
export async function plan(observer: Observer, inputs: readonly Input[], namespacing: Namespacing): Promise<Plan> {
  const { hub } = observer;
  const [{ edits, catalog }] = await Promise.all([
    readEdits(observer, inputs, namespacing),
    observer.load(hub.clusters),
    observer.loadOptional(hub.bindings),
    observer.loadOptional(hub.transforms),
  ]);
  requireKnown(hub, [hub.clusters, hub.bindings, hub.transforms]);
  observer.compile();
  const changed = edits.filter(({ live, next }) => live !== next);
  const missing = await missingNamespaces(changed);
  const future = new Future(hub, catalog, changed, [...missing.keys()]);
  const faults = edits.flatMap((edit) => faultsOf(edit, future.hub));
  if (faults.length > 0) throw new PlanError(faults);

  const policyIndex = (names: Iterable<string>): CompiledPolicy[] =>
    [...names].flatMap((name) => [hub.policy(name), future.hub.policy(name)]);
  if (policyIndex(future.hub.policyIndex.names()).some((policy) => policy.namespaceClass))
    await observer.load(hub.namespaces);
  future.catchUp();
  const names = namesInReach(hub, future.hub, changed);
  const { changes, warnings } = await compare(observer, future, changed, names, policyIndex(names));
  const nowhere = edits.filter(
    ({ ref }) => isOf(ref, POLICIES) && future.hub.destinationsOf(future.hub.policy(ref.name)).length === 0,
  );
  return {
    changes: changes.sort((a, b) => (sortKey(a) < sortKey(b) ? -1 : 1)),
    warnings: [
      ...[...missing].map(
        ([name, { input }]) => `${input.where()}: namespace ${name} does not exist; create it first.`,
      ),
      ...nowhere.map(({ input, ref }) => `${input.where()}: BindingPolicy ${ref.name} selects no cluster.`),
      ...names.flatMap((name) =>
        future.hub.policy(name).problems.map((problem) => `BindingPolicy ${name}: ${problem}`),
      ),
      ...warnings,
    ],
  };
}

/** Compares, reads what the comparison lacked, and compares again until it lacks nothing that can be had. */
async function compare(
  observer: Observer,
  future: Future,
  edits: readonly Edit[],
  names: readonly string[],
  policyIndex: readonly CompiledPolicy[],
): Promise<Comparison> {
  const { hub } = observer;
  const before: Side = { hub, contents: new Contents(hub) };
  const after: Side = { hub: future.hub, contents: new Contents(future.hub) };
  const needed = new Set<AnyCache | undefined>();
  const loadTypes = async (of: readonly CompiledPolicy[]): Promise<void> => {
    const types = of.flatMap((policy) => policy.types).filter((type) => hub.catalog.find(type));
    await Promise.all(types.map((type) => observer.loadType(type)));
    for (const type of types) needed.add(hub.cacheOf(type));
    if (of.some((policy) => policy.namespaceClass)) needed.add(hub.namespaces);
  };
  await loadTypes(policyIndex);
  for (;;) {
    requireKnown(hub, [...needed]);
    future.catchUp();
    for (const { ref, next } of edits) {
      const info = future.hub.object(ref);
      if (typeof info !== 'string' && info.resourceVersion === next.metadata.resourceVersion)
        after.contents.hold(info, next);
    }
    const comparison = new Comparison(before, after, names);
    const { lacks, errors } = comparison;
    const had = needed.size;
    await loadTypes([...lacks.policyIndex]);
    if (lacks.works) await observer.load(hub.works).then(() => needed.add(hub.works));
    if (lacks.properties) await observer.load(hub.properties).then(() => needed.add(hub.properties));
    const reading = [before.contents, after.contents].filter((contents) => contents.wantsBodies);
    const [unread] = (await Promise.all(reading.map((contents) => contents.readWanted()))).filter(Boolean);
    if (unread !== undefined) throw new PlanError([unread]);
    if (needed.size > had || reading.length > 0) continue;
    for (const { name } of lacks.policyIndex) errors.add(`What ${name} selects is not known; see its status.`);
    if (errors.size > 0) throw new PlanError([...errors]);
    return comparison;
  }
}

function requireKnown(hub: Hub, caches: readonly (AnyCache | undefined)[]): void {
  const gaps = gapsIn(hub, caches);
  if (gaps.length > 0) throw new PlanError(gaps);
}

/** What the controller would report of a policy, a Binding or a transform from the files. */
function faultsOf({ input, ref, type }: Edit, future: Hub): string[] {
  const problems = isOf(ref, TRANSFORMS)
    ? (future.transforms.items.get(ref.name)?.errors ?? [])
    : isOf(ref, POLICIES) || isOf(ref, BINDINGS)
      ? future.policy(ref.name).problems
      : [];
  return problems.map((problem) => `${input.where(pathIn(problem))}: ${type.kind} ${ref.name}: ${problem}`);
}

function isOf(ref: Edit['ref'], type: Edit['type']): boolean {
  return typeKey(ref) === typeKey(type);
}

function sortKey({ cluster, group, resource, namespace, name }: Change): string {
  return [cluster, group, resource, namespace, name].join(' ');
}
