import { refOfKey, typeKey } from '../../api/identity.js';
import type { CacheReader } from '../../cache/caches.js';
import { isLoading, type PolicyCaches } from '../../cache/policy-caches.js';
import { asksForStatus } from '../../model/policy/modulation.js';
import type { Decision } from '../../model/resolution.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { Selection, type SelectionMessage, type SelectionView } from '../../stages/select/selection.js';
import { obtain, SetMap } from '../../util/collections.js';
import type { StatusDependencies } from './dependencies.js';
import { modeOf, statusRequestFor, type RequestCaches } from './status-request.js';

// Long enough for the watch to show a status label that was being written when the request for it ended.
const RELEASE_TYPES_MS = 10_000;

/** A copy of what one policy's own actor is told. */
export type IndexerMessage = Readonly<{
  type: 'selectionChanged';
  key: string;
  policy: string;
  change: SelectionMessage;
}>;

interface IndexerDependencies extends Pick<StatusDependencies, 'io' | 'telemetry' | 'index'> {
  readonly caches: RequestCaches & SelectionView & PolicyCaches & CacheReader<'policyIndex' | 'objects'>;
}

/**
 * Finds the objects whose status is asked for. Every replica runs one over all policies that ask, because an object's
 * status actor and its policies' actors may be anywhere.
 */
export class StatusIndexer implements Behaviour<IndexerMessage> {
  private readonly selections = new Map<string, Selection>();
  private readonly keysByPolicy = new SetMap<string, string>();
  private readonly destinations = new Map<string, Decision['destinations']>();
  private readonly duePolicies = new Set<string>();
  private readonly dueKeys = new Set<string>();
  /** Objects whose clusters cannot be counted until some list arrives. */
  private readonly uncounted = new Set<string>();
  private readonly miscountedBy = new Map<string, readonly string[]>();
  private idleTypes = new Set<string>();

  constructor(private readonly deps: IndexerDependencies) {
    const { caches, index, io } = deps;
    // After a crash the index is built again, and every object that was in it is looked at again.
    for (const key of index.requestedBy.keys()) this.dueKeys.add(key);
    for (const entries of [index.requestedBy, index.miscounted, index.indexedVersions]) entries.clear();
    for (const name of caches.policyIndex.names()) this.followPolicy(name);
    this.releaseTypesLater();
    io.watch(wakeKey.lists, () => {
      for (const name of this.selections.keys()) this.duePolicies.add(name);
      this.countAgain();
    });
  }

  receive({ policy, change }: IndexerMessage): void {
    this.countAgain();
    const known = this.selections.get(policy);
    if (change.type === 'policyChanged' || known === undefined) this.followPolicy(policy);
    known?.receive(change);
    this.duePolicies.add(policy);
  }

  reconcile(): void {
    const { caches, index, io } = this.deps;
    for (const name of this.duePolicies) {
      const selection = this.selections.get(name);
      const decision = selection?.step(() => io.yields());
      if (decision) this.applyDecision(name, decision);
      if (io.yields()) break;
    }
    for (const key of this.dueKeys) {
      this.dueKeys.delete(key);
      this.recount(key);
      index.emit('object', key);
      if (io.yields()) return;
    }
    for (const name of this.duePolicies) {
      const selection = this.selections.get(name);
      if (selection?.busy) continue;
      this.duePolicies.delete(name);
      if (selection === undefined || isLoading(caches, selection.policy)) continue;
      if (index.indexedVersions.get(name) === selection.policy.version) continue;
      index.indexedVersions.set(name, selection.policy.version);
      index.emit('policy', name);
    }
  }

  inspect(): Inspection {
    const phase = this.duePolicies.size + this.dueKeys.size > 0 ? 'surveying' : 'idle';
    return { phase, state: { policies: this.selections.size, objects: this.deps.index.requestedBy.size } };
  }

  private countAgain(): void {
    for (const key of this.uncounted) this.dueKeys.add(key);
    this.uncounted.clear();
  }

  private followPolicy(name: string): void {
    const { caches, index, telemetry } = this.deps;
    const policy = caches.policy(name);
    if (policy.statusRequest) {
      obtain(this.selections, name, () => new Selection(policy, caches, (objects) => telemetry.matched(objects)));
      this.duePolicies.add(name);
      if (!index.indexedVersions.has(name)) index.indexedVersions.set(name, undefined);
      return;
    }
    for (const key of [...this.keysByPolicy.get(name)]) this.setRequested(name, key, false);
    for (const known of [this.selections, this.destinations, index.indexedVersions]) known.delete(name);
  }

  private applyDecision(name: string, { whole, entries, destinations }: Decision): void {
    const moved = this.destinations.get(name) !== destinations;
    this.destinations.set(name, destinations);
    for (const key of whole || moved ? [...this.keysByPolicy.get(name)] : []) {
      this.setRequested(name, key, !whole || entries.has(key));
    }
    for (const [key, entry] of entries) {
      const requested = entry !== undefined && asksForStatus(entry.modulation);
      if (requested) this.deps.index.retainType(typeKey(entry.object));
      if (requested || this.keysByPolicy.get(name).has(key)) this.setRequested(name, key, requested);
    }
  }

  private setRequested(name: string, key: string, requested: boolean): void {
    this.keysByPolicy[requested ? 'add' : 'delete'](name, key);
    this.deps.index.requestedBy[requested ? 'add' : 'delete'](key, name);
    this.dueKeys.add(key);
  }

  private recount(key: string): void {
    const { miscounted } = this.deps.index;
    const request = statusRequestFor(this.deps.caches, refOfKey(key));
    if (request === 'unknown') return void this.uncounted.add(key);
    const names = modeOf(request) === 'cleared' ? request.singleton : [];
    for (const name of new Set([...names, ...(this.miscountedBy.get(key) ?? [])])) {
      const counts = obtain(miscounted, name, () => new Map<string, number>());
      const before = counts.get(key);
      if (names.includes(name)) counts.set(key, request.qualified.length);
      else counts.delete(key);
      if (counts.size === 0) miscounted.delete(name);
      if (counts.get(key) !== before) this.deps.index.emit('policy', name);
    }
    if (names.length > 0) this.miscountedBy.set(key, names);
    else this.miscountedBy.delete(key);
  }

  /** A type is released once two checks in a row have found no policy that needs it, and no status left in it. */
  private releaseTypesLater(): void {
    const { caches, index, io } = this.deps;
    io.after(RELEASE_TYPES_MS, () => {
      const idle = [...index.retainedTypes].filter((type) => {
        const cache = caches.objects.get(type);
        const clean = cache === undefined || (cache.synced ? cache.reported.size === 0 : cache.failure?.status === 403);
        return clean && caches.policyIndex.namesByType.get(type).size === 0;
      });
      const released = idle.filter((type) => this.idleTypes.has(type));
      this.idleTypes = new Set(idle);
      for (const type of released) index.retainedTypes.delete(type);
      if (released.length > 0) index.emit('types');
      this.releaseTypesLater();
    });
  }
}
