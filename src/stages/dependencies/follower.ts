import { describe, type ObjectRef } from '../../api/identity.js';
import type { Gap, ReferenceSource } from '../../model/dependencies.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import type { Followed, Follower } from '../../model/resolution.js';
import { obtain, SetMap } from '../../util/collections.js';
import { matchDependency, outcomeOf } from './resolve.js';

/** A required reference for which the hub has no object. */
export interface Missing {
  readonly ref: ObjectRef;
  readonly user: ObjectRef;
}

interface Dependency extends Followed {
  readonly ref: ObjectRef;
}

/** What one namespace adds to the selection, over all destinations. */
interface Resolved {
  readonly dependencies: ReadonlyMap<string, Dependency>;
  readonly missing: readonly Missing[];
  readonly gap: Gap | undefined;
}

export interface FollowerView {
  readonly facts: Facts;
  readonly referencesIn: ReferenceSource['referencesIn'];
  /** Calls back whenever the namespace's references may have changed, until the returned function is called. */
  watch(namespace: string, onChange: () => void): () => void;
}

/** Keeps one policy's dependencies up to date, a namespace at a time. It does nothing for a policy that lists no type. */
export class DependencyFollower implements Follower {
  private policy: CompiledPolicy | undefined;
  private destinations: readonly string[] = [];
  private readonly selected = new SetMap<string, string>();
  private readonly resolved = new Map<string, Resolved>();
  private readonly dirty = new Set<string>();
  /** For how many destinations the first dirty namespace has been prepared. */
  private prepared = 0;
  private readonly unwatch = new Map<string, () => void>();

  constructor(private readonly view: FollowerView) {}

  get busy(): boolean {
    return this.dirty.size > 0 || [...this.resolved.values()].some(({ gap }) => gap?.verdict === 'unknown');
  }

  /** In an order that a restart repeats. */
  summary(): { missing: Missing[]; gaps: Gap[] } {
    const all = [...this.resolved].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, resolved]) => resolved);
    return { missing: all.flatMap(({ missing }) => missing), gaps: all.flatMap(({ gap }) => gap ?? []) };
  }

  reset(policy: CompiledPolicy, destinations: Iterable<string>): void {
    this.policy = policy.dependencies && policy;
    this.destinations = this.policy ? [...destinations].sort() : [];
    for (const namespace of [...this.resolved.keys(), ...this.selected.keys()]) this.dirty.add(namespace);
    if (this.policy === undefined) this.selected.clear();
  }

  noteSelected({ namespace, key }: ObjectRef, isSelected: boolean): void {
    if (this.policy === undefined || namespace === '') return;
    const hadAny = this.selected.get(namespace).size > 0;
    this.selected[isSelected ? 'add' : 'delete'](namespace, key);
    if (hadAny !== this.selected.get(namespace).size > 0) this.dirty.add(namespace);
  }

  step(yields: () => boolean): ObjectRef[] {
    const changed: ObjectRef[] = [];
    for (const namespace of this.dirty) {
      if (!this.prepare(namespace, yields)) break;
      this.dirty.delete(namespace);
      changed.push(...this.update(namespace));
      if (yields()) break;
    }
    return changed;
  }

  followed({ namespace, key }: ObjectRef): Followed | undefined {
    return this.resolved.get(namespace)?.dependencies.get(key);
  }

  /**
   * Has the view work each cluster's references out, over several turns if need be, and says whether it is through. It
   * never goes back to the first cluster, so that a stream of edits cannot keep it from ending.
   */
  private prepare(namespace: string, yields: () => boolean): boolean {
    const { policy, destinations } = this;
    if (policy === undefined || this.selected.get(namespace).size === 0) return true;
    for (const cluster of destinations.slice(this.prepared)) {
      this.view.referencesIn(policy, namespace, cluster);
      this.prepared += 1;
      if (this.prepared < destinations.length && yields()) return false;
    }
    this.prepared = 0;
    return true;
  }

  /** Returns the objects that are followed differently now. */
  private update(namespace: string): ObjectRef[] {
    const { policy, view, unwatch } = this;
    const before = this.resolved.get(namespace)?.dependencies ?? new Map<string, Dependency>();
    if (policy === undefined || this.selected.get(namespace).size === 0) {
      unwatch.get(namespace)?.();
      unwatch.delete(namespace);
      this.resolved.delete(namespace);
      return [...before.values()].map(({ ref }) => ref);
    }
    obtain(unwatch, namespace, () => view.watch(namespace, () => this.dirty.add(namespace)));
    const found = this.resolve(policy, namespace);
    const dependencies = new Map<string, Dependency>();
    for (const [key, next] of found.dependencies) {
      const old = before.get(key);
      dependencies.set(key, old && isSame(old, next) ? old : next);
    }
    this.resolved.set(namespace, { ...found, dependencies });
    const either = [...new Map([...before, ...dependencies]).values()];
    return either.map(({ ref }) => ref).filter(({ key }) => before.get(key) !== dependencies.get(key));
  }

  private resolve(policy: CompiledPolicy, namespace: string): Resolved {
    const { facts } = this.view;
    const dependencies = new Map<string, { ref: ObjectRef; clusters: Set<string>; kept: boolean }>();
    const missing = new Map<string, Missing>();
    const gaps: Gap[] = [];
    const outcomes = new Map<string, ReturnType<typeof outcomeOf>>();
    for (const cluster of this.destinations) {
      const references = this.view.referencesIn(policy, namespace, cluster);
      if (references.gap) gaps.push(references.gap);
      for (const [key, { ref, users, required, kept }] of references.used) {
        const outcome = obtain(outcomes, key, () => outcomeOf(policy, ref, facts));
        // A selected object counts too, so that it is followed from the very moment that it is deselected.
        if (
          outcome.state === 'followed' ||
          (outcome.state === 'selected' && matchDependency(policy, ref, references, facts) === 'yes')
        ) {
          const dependency = obtain(dependencies, key, () => ({ ref, clusters: new Set<string>(), kept }));
          dependency.clusters.add(cluster);
          dependency.kept ||= kept;
        } else if (outcome.state === 'missing' && required) {
          obtain(missing, key, () => ({ ref, user: users.reduce((a, b) => (a.key < b.key ? a : b)) }));
        } else if (outcome.state === 'unknown' && outcome.why !== undefined) {
          gaps.push({ verdict: 'broken', message: `${describe(ref)} is not sent, since ${outcome.why}` });
        }
      }
    }
    return {
      dependencies,
      missing: [...missing.values()].sort((a, b) => (a.ref.key < b.ref.key ? -1 : 1)),
      gap: gaps.find(({ verdict }) => verdict === 'unknown') ?? gaps[0],
    };
  }
}

function isSame(a: Followed, b: Followed): boolean {
  return a.kept === b.kept && a.clusters.size === b.clusters.size && [...a.clusters].every((of) => b.clusters.has(of));
}
