import { typeKey } from '../api/identity.js';
import { OVERRIDES_ANNOTATION, ROLLOUT_ANNOTATION } from '../api/marks.js';
import type { Metadata, ResourceType } from '../api/object.js';
import type { Catalog } from '../model/catalog.js';
import { contentsOf, owningPolicy } from '../model/policy/binding-spec.js';
import { compile, isLive, type Compiled, type Stored } from '../model/policy/compile.js';
import { idlePolicy, isFrozen, type CompiledPolicy } from '../model/policy/compiled-policy.js';
import type { DesiredSource } from '../model/policy/desired-source.js';
import { versionOf } from '../model/policy/from-policy.js';
import { misspeltStrategies, strategiesInUse, vanishedStrategies } from '../model/policy/strategies.js';
import { SetMap } from '../util/collections.js';
import { RouteIndex } from './route-index.js';

interface IndexEntry extends Compiled {
  readonly inputs: string;
  readonly changedAt: number;
  readonly catalog: Catalog;
  readonly types: readonly ResourceType[];
}

/** Every name's compiled policy, on every replica, and the types that they need watched. */
export class PolicyIndex {
  readonly index = new RouteIndex();
  readonly namesByType = new SetMap<string, string>();
  readonly readersOfNamespaces = new Set<CompiledPolicy>();
  /** The policies that name an Override, and those that are frozen with that annotation, or since it has vanished. */
  readonly overriding = new Map<string, CompiledPolicy>();
  /** Those of them that have problems or are frozen. */
  readonly faultyOverriding = new Set<CompiledPolicy>();
  /** The `performance.now()` at which one of them last came, changed or went. */
  overridingChangedAt = -Infinity;
  /** The policies that name a RolloutStrategy, and those that are frozen since that annotation is invalid or has vanished. */
  readonly staged = new Map<string, CompiledPolicy>();
  /** Rises whenever a type may have come to be needed, or ceased to be. */
  typesVersion = 0;
  private readonly entries = new Map<string, IndexEntry>();

  constructor(private readonly source: DesiredSource) {}

  names(): Iterable<string> {
    return this.entries.keys();
  }

  desired(name: string): CompiledPolicy {
    return this.entries.get(name)?.desired ?? idlePolicy(name, 'none');
  }

  /** The `performance.now()` at which the name came to have its present version. */
  changedAt(name: string): number {
    return this.entries.get(name)?.changedAt ?? -Infinity;
  }

  /** Returns whether the name's decisions may have changed. */
  update(name: string, stored: Stored, catalog: Catalog): boolean {
    const old = this.entries.get(name);
    const inputs = this.inputsOf(stored, old);
    if (old?.inputs === inputs && old.catalog === catalog) return false;
    let next: IndexEntry | undefined;
    if (stored.policy || stored.binding) {
      const compiled = compile(name, stored, this.source, catalog);
      const watched = old?.desired.version === compiled.desired.version ? old.types : [];
      const types = [
        ...compiled.all.flatMap((policy) => policy.types),
        ...typesOfBrokenClauses(compiled.desired, stored, watched, catalog),
      ];
      const changedAt = old?.desired.version === compiled.desired.version ? old.changedAt : performance.now();
      next = { ...compiled, catalog, types, changedAt, inputs: '' };
      next = { ...next, inputs: this.inputsOf(stored, next) };
    }
    if (old) this.remove(name, old);
    if (next) this.add(name, next);
    if (old?.types.length || next?.types.length) this.typesVersion += 1;
    const hasChanged = signatureOf(old) !== signatureOf(next);
    const keys = next ? strategyKeys(stored, next.desired) : [];
    const namesOverrides = keys.includes(OVERRIDES_ANNOTATION);
    if (hasChanged && (namesOverrides || this.overriding.has(name))) this.overridingChangedAt = performance.now();
    this.setOverriding(name, namesOverrides ? next?.desired : undefined);
    if (next && keys.includes(ROLLOUT_ANNOTATION)) this.staged.set(name, next.desired);
    else this.staged.delete(name);
    return hasChanged;
  }

  private setOverriding(name: string, policy: CompiledPolicy | undefined): void {
    const old = this.overriding.get(name);
    if (old) this.faultyOverriding.delete(old);
    if (policy && (policy.problems.length > 0 || isFrozen(policy))) this.faultyOverriding.add(policy);
    if (policy) this.overriding.set(name, policy);
    else this.overriding.delete(name);
  }

  /** A Binding that only records its policy's selection changes with every object, so it is left out if it can be. */
  private inputsOf({ policy, binding }: Stored, entry: IndexEntry | undefined): string {
    const matters = !isLive(this.source.managed(policy)) || (entry?.desired.problems.length ?? 0) > 0;
    const describe = ({ metadata }: { metadata: Metadata }): string =>
      [versionOf(metadata), metadata.deletionTimestamp, metadata.finalizers?.includes('orphan')].join();
    return [
      policy && [describe(policy), vanishedStrategies(policy).length],
      matters && binding && [describe(binding), owningPolicy(binding.metadata)?.uid],
    ].join(' ');
  }

  private add(name: string, entry: IndexEntry): void {
    this.entries.set(name, entry);
    for (const type of entry.types) this.namesByType.add(typeKey(type), name);
    for (const policy of entry.all) {
      this.index.add(policy);
      if (policy.namespaceClass) this.readersOfNamespaces.add(policy);
    }
  }

  private remove(name: string, entry: IndexEntry): void {
    this.entries.delete(name);
    for (const type of entry.types) this.namesByType.delete(typeKey(type), name);
    for (const policy of entry.all) {
      this.index.delete(policy);
      this.readersOfNamespaces.delete(policy);
    }
  }
}

/** The works of a deleted policy stay as they are while it is frozen or its Binding is, so its annotations still count. */
function strategyKeys({ policy, binding }: Stored, desired: CompiledPolicy): string[] {
  const ofPolicy =
    policy && (isLive(policy) || isFrozen(desired))
      ? [...strategiesInUse(policy), ...misspeltStrategies(policy.metadata)]
      : [];
  const isOrphan = binding && desired.source === 'binding' && isFrozen(desired);
  return isOrphan ? [...ofPolicy, ...strategiesInUse({ metadata: binding.metadata })] : ofPolicy;
}

/** Delivered types that a broken clause may have meant. They are watched, so that a deleted object is still removed. */
function typesOfBrokenClauses(
  policy: CompiledPolicy,
  { binding }: Stored,
  watched: readonly ResourceType[],
  catalog: Catalog,
): ResourceType[] {
  if (policy.source !== 'policy' || policy.problems.length === 0) return [];
  // A type stays watched once it is: the works may still hold an object that the Binding has dropped.
  const delivered = new Set([...contentsOf(binding?.spec).entries.values(), ...watched].map(typeKey));
  return catalog.deliverable.filter((type) => delivered.has(typeKey(type)) && policy.matchType(type) === 'broken');
}

function signatureOf(entry: IndexEntry | undefined): string {
  if (entry === undefined) return '';
  const { version, uid, generation, problems, types } = entry.desired;
  return JSON.stringify([version, uid, generation, problems, types.map((type) => `${typeKey(type)}/${type.version}`)]);
}
