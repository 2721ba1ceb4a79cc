import { refOfKey, typeKey } from '../../api/identity.js';
import { isLoading } from '../../cache/policy-caches.js';
import type { Hub } from '../../hub/hub.js';
import { asksForStatus } from '../../model/policy/modulation.js';
import type { Decision } from '../../model/resolution.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { Behaviour, Inspection, Io } from '../../runtime/behaviour.js';
import { Selection, type SelectionMessage } from '../../stages/select/selection.js';
import { obtain, SetMap } from '../../util/collections.js';
import { modeOf, statusRequestFor } from './status-request.js';

// Long enough for the watch to show a mark that was being written as the wish ended.
const RELEASE_TYPES_MS = 10_000;

/** A copy of what one policy's own actor is told. */
export interface IndexerMessage {
  readonly type: 'selectionChanged';
  readonly key: string;
  readonly policy: string;
  readonly change: SelectionMessage;
}

export interface SurveyListeners {
  subjectChanged(key: string): void;
  policyChanged(name: string): void;
  typesChanged(): void;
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
  /** Objects that could not be counted for want of a list. */
  private readonly uncounted = new Set<string>();
  private readonly miscountedBy = new Map<string, readonly string[]>();
  private idleTypes = new Set<string>();

  constructor(
    private readonly hub: Hub,
    private readonly io: Io,
    private readonly tell: SurveyListeners,
  ) {
    const { askers, miscounted, surveyed } = hub.subjects;
    // After a crash, what the earlier life found is looked at again.
    for (const key of [...askers.keys()]) {
      this.dueKeys.add(key);
      for (const name of [...askers.get(key)]) askers.delete(key, name);
    }
    miscounted.clear();
    surveyed.clear();
    for (const name of hub.policyIndex.names()) this.followPolicy(name);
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
    const { hub, io } = this;
    for (const name of this.duePolicies) {
      const selection = this.selections.get(name);
      const decision = selection?.step(() => io.yields());
      if (decision) this.take(name, decision);
      if (io.yields()) break;
    }
    for (const key of this.dueKeys) {
      this.dueKeys.delete(key);
      this.recount(key);
      this.tell.subjectChanged(key);
      if (io.yields()) return;
    }
    for (const name of this.duePolicies) {
      const selection = this.selections.get(name);
      if (selection?.busy) continue;
      this.duePolicies.delete(name);
      if (selection === undefined || isLoading(hub, selection.policy)) continue;
      if (hub.subjects.surveyed.get(name) === selection.policy.version) continue;
      hub.subjects.surveyed.set(name, selection.policy.version);
      this.tell.policyChanged(name);
    }
  }

  inspect(): Inspection {
    const phase = this.duePolicies.size + this.dueKeys.size > 0 ? 'surveying' : 'idle';
    return { phase, state: { policies: this.selections.size, objects: this.hub.subjects.size } };
  }

  private countAgain(): void {
    for (const key of this.uncounted) this.dueKeys.add(key);
    this.uncounted.clear();
  }

  private followPolicy(name: string): void {
    const policy = this.hub.policy(name);
    if (policy.statusRequest) {
      obtain(
        this.selections,
        name,
        () => new Selection(policy, this.hub, (objects) => this.hub.telemetry.matched(objects)),
      );
      this.duePolicies.add(name);
      this.hub.subjects.followed.add(name);
      return;
    }
    for (const key of [...this.keysByPolicy.get(name)]) this.setAsked(name, key, false);
    const { surveyed, followed } = this.hub.subjects;
    for (const known of [this.selections, this.destinations, surveyed, followed]) known.delete(name);
  }

  private take(name: string, { whole, entries, destinations }: Decision): void {
    const moved = this.destinations.get(name) !== destinations;
    this.destinations.set(name, destinations);
    for (const key of whole || moved ? [...this.keysByPolicy.get(name)] : []) {
      this.setAsked(name, key, !whole || entries.has(key));
    }
    for (const [key, entry] of entries) {
      const asked = entry !== undefined && asksForStatus(entry.modulation);
      if (asked) this.hub.subjects.types.add(typeKey(entry.object));
      if (asked || this.keysByPolicy.get(name).has(key)) this.setAsked(name, key, asked);
    }
  }

  private setAsked(name: string, key: string, asked: boolean): void {
    this.keysByPolicy[asked ? 'add' : 'delete'](name, key);
    this.hub.subjects.askers[asked ? 'add' : 'delete'](key, name);
    this.dueKeys.add(key);
  }

  private recount(key: string): void {
    const { miscounted } = this.hub.subjects;
    const wish = statusRequestFor(this.hub, refOfKey(key));
    if (wish === 'unknown') return void this.uncounted.add(key);
    const names = modeOf(wish) === 'cleared' ? wish.singleton : [];
    for (const name of new Set([...names, ...(this.miscountedBy.get(key) ?? [])])) {
      const counts = obtain(miscounted, name, () => new Map<string, number>());
      const before = counts.get(key);
      if (names.includes(name)) counts.set(key, wish.qualified.length);
      else counts.delete(key);
      if (counts.size === 0) miscounted.delete(name);
      if (counts.get(key) !== before) this.tell.policyChanged(name);
    }
    if (names.length > 0) this.miscountedBy.set(key, names);
    else this.miscountedBy.delete(key);
  }

  private releaseTypesLater(): void {
    const { subjects, policyIndex, objects } = this.hub;
    this.io.after(RELEASE_TYPES_MS, () => {
      const idle = [...subjects.types].filter((type) => {
        const cache = objects.get(type);
        const clean = cache === undefined || (cache.synced ? cache.reported.size === 0 : cache.failure?.status === 403);
        return clean && policyIndex.namesByType.get(type).size === 0;
      });
      const released = idle.filter((type) => this.idleTypes.has(type));
      this.idleTypes = new Set(idle);
      for (const type of released) subjects.types.delete(type);
      if (released.length > 0) this.tell.typesChanged();
      this.releaseTypesLater();
    });
  }
}
