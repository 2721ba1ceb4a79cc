import { typeKey } from '../../../api/identity.js';
import type { KubeObject, ResourceType } from '../../../api/object.js';
import { BINDINGS, NAMESPACES, POLICIES, TRANSFORMS } from '../../../api/well-known.js';
import type { AnyCache, Cache, Cached } from '../../../cache/cache.js';
import { Caches, type CacheReader } from '../../../cache/caches.js';
import { ObjectCache } from '../../../cache/object-cache.js';
import type { Catalog } from '../../../model/catalog.js';
import type { CompiledPolicy } from '../../../model/policy/compiled-policy.js';
import { obtain } from '../../../util/collections.js';
import { Contents } from '../contents.js';
import type { QuerySource } from '../feature.js';
import { setItems, type Observer } from '../observer.js';
import { gapsIn } from '../views.js';
import { applied, PLANNED_VERSION } from './applied.js';
import { Comparison, namesInReach, type Change } from './compare.js';
import { isOfType, isPropertyMap, missingNamespaces, readEdits, type Edit, type Namespacing } from './edits.js';
import { PlanError, type Input } from './sources.js';
import { pathIn } from './validate.js';

export interface Plan {
  readonly changes: readonly Change[];
  readonly warnings: readonly string[];
}

/** What applying the inputs would change on each cluster. Rejects with a PlanError if any part cannot be told. */
export async function plan(observer: Observer, inputs: readonly Input[], namespacing: Namespacing): Promise<Plan> {
  const { caches } = observer;
  const [{ edits, catalog }] = await Promise.all([
    readEdits(observer, inputs, namespacing),
    observer.load(caches.clusters),
    observer.loadOptional(caches.bindings),
    observer.loadOptional(caches.transforms),
  ]);
  requireKnown(caches, [caches.clusters, caches.bindings, caches.transforms]);
  const changed = edits.filter(({ live, next }) => live !== next);
  const missing = await missingNamespaces(changed);
  const simulation = new Simulation(observer, catalog, changed, [...missing.keys()]);
  const after = simulation.caches;
  const problems = edits.flatMap((edit) => problemsOf(edit, after));
  if (problems.length > 0) throw new PlanError(problems);

  const readsNamespaces = simulation.versionsOf(after.policyIndex.names()).some((policy) => policy.namespaceClass);
  if (readsNamespaces) await observer.load(caches.namespaces);
  simulation.catchUp();
  const names = namesInReach(caches, after, changed);
  const { changes, warnings } = await compare(observer, simulation, names);
  const nowhere = edits.filter(
    ({ ref }) => isOfType(ref, POLICIES) && after.destinationsOf(after.policy(ref.name)).length === 0,
  );
  return {
    changes: changes.sort((a, b) => (sortKey(a) < sortKey(b) ? -1 : 1)),
    warnings: [
      ...[...missing].map(([name, where]) => `${where}: namespace ${name} does not exist; create it first.`),
      ...nowhere.map(({ input, ref }) => `${input.where()}: BindingPolicy ${ref.name} selects no cluster.`),
      ...names.flatMap((name) => after.policy(name).problems.map((problem) => `BindingPolicy ${name}: ${problem}`)),
      ...warnings,
    ],
  };
}

/** Only a comparison finds out what must be read. So this compares, reads, and compares again until nothing is new. */
async function compare(observer: Observer, simulation: Simulation, names: readonly string[]): Promise<Comparison> {
  const { caches } = observer;
  const { caches: after, edits } = simulation;
  const contents = { before: new Contents(caches), after: new Contents(after) };
  const needed = new Set<AnyCache | undefined>();
  const loadTypes = async (of: readonly CompiledPolicy[]): Promise<void> => {
    const types = of.flatMap((policy) => policy.types).filter((type) => caches.catalog.find(type));
    await Promise.all(types.map((type) => observer.loadType(type)));
    for (const type of types) needed.add(caches.cacheOf(type));
    if (of.some((policy) => policy.namespaceClass)) needed.add(caches.namespaces);
  };
  await loadTypes(simulation.versionsOf(names));
  for (;;) {
    requireKnown(caches, [...needed]);
    simulation.catchUp();
    for (const { ref, next } of edits) {
      const info = after.object(ref);
      if (typeof info !== 'string' && info.resourceVersion === next.metadata.resourceVersion)
        contents.after.setBody(info, next);
    }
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
    return comparison;
  }
}

function requireKnown(caches: Caches, needed: readonly (AnyCache | undefined)[]): void {
  const gaps = gapsIn(caches, needed);
  if (gaps.length > 0) throw new PlanError(gaps);
}

/** What the controller would report of a policy, a Binding or a transform from the files. */
function problemsOf({ input, ref, type }: Edit, after: CacheReader<'transforms' | 'policy'>): string[] {
  let problems: readonly string[] = [];
  if (isOfType(ref, TRANSFORMS)) problems = after.transforms.items.get(ref.name)?.errors ?? [];
  if (isOfType(ref, POLICIES) || isOfType(ref, BINDINGS)) problems = after.policy(ref.name).problems;
  return problems.map((problem) => `${input.where(pathIn(problem))}: ${type.kind} ${ref.name}: ${problem}`);
}

function sortKey({ cluster, group, resource, namespace, name }: Change): string {
  return [cluster, group, resource, namespace, name].join(' ');
}

/** The hub as it would be after some edits: a second set of caches, filled from the first and never from a server. */
class Simulation {
  readonly caches: Caches;

  constructor(
    private readonly source: QuerySource,
    catalog: Catalog,
    readonly edits: readonly Edit[],
    /** Namespaces that the edits take for granted. */
    private readonly assumed: readonly string[],
  ) {
    this.caches = new Caches(source, catalog);
    // A type that only the files define has no object but theirs.
    for (const type of catalog.types) if (!source.caches.catalog.find(type)) this.fill(this.cacheFor(type), []);
    this.catchUp();
  }

  /** Copies the caches that the source has filled since the last call. */
  catchUp(): void {
    const { caches } = this;
    const present = this.source.caches;
    this.copy(present.policies, caches.policies);
    this.copy(present.bindings, caches.bindings);
    this.copy(present.clusters, caches.clusters);
    this.copy(present.transforms, caches.transforms);
    this.copy(present.properties, caches.properties);
    for (const cache of present.objects.values()) this.copy(cache, this.cacheFor(cache.source.type));
  }

  /** Each of these policies as it is, and as it would be. */
  versionsOf(names: Iterable<string>): CompiledPolicy[] {
    return [...names].flatMap((name) => [this.source.caches.policy(name), this.caches.policy(name)]);
  }

  private cacheFor(type: ResourceType): ObjectCache {
    return obtain(this.caches.objects, typeKey(type), () => new ObjectCache(this.source.wds, type));
  }

  private copy<T extends Cached>(from: Cache<T>, to: Cache<T>): void {
    if (from.synced && !to.synced) this.fill(to, [...from.items.values()]);
  }

  private fill<T extends Cached>(cache: Cache<T>, items: readonly T[]): void {
    const { client, type, namespace, slim } = cache.source;
    const edited = this.edits
      .filter((edit) => edit.client === client && isOfType(edit.ref, type))
      .filter(({ ref }) => namespace === undefined || isPropertyMap(ref))
      .map(({ next }) => next);
    const objects = [...edited, ...(type === NAMESPACES ? this.assumed.map(bareNamespace) : [])];
    const byKey = new Map([...items, ...objects.map((object) => slim(object))].map((item) => [item.key, item]));
    setItems(cache, [...byKey.values()], PLANNED_VERSION);
  }
}

function bareNamespace(name: string): KubeObject {
  const manifest = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  return applied(manifest, undefined, { type: NAMESPACES, namespace: '', schema: undefined });
}
