import { describe } from '../../api/identity.js';
import { numberedWorkName, singleWorkName, workKey } from '../../model/work/names.js';
import { hasRoom } from '../../model/work/packing.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { matchesDraft, sameManifestEntry, type Draft } from '../../model/work/work-text.js';
import { LostRace, Task } from '../../runtime/task.js';
import { obtain } from '../../util/collections.js';
import { count, someOf } from '../../util/text.js';
import { Auditor } from './auditor.js';
import { Holds } from './holds.js';
import { Orphaning } from './orphaning.js';
import { WorkPlanner, type MailboxContext, type Review } from './work-planner.js';
import { isWatched, writeWork } from './work-writer.js';

const WRITES_IN_FLIGHT = 4;

/** One Binding's works in one cluster's mailbox: what is out of date, and the writes that mend it. */
export class Mailbox {
  /** Works that keep objects which they do not want, with the reasons. */
  readonly keeping = new Map<string, Review['keeps']>();
  readonly writing = new Map<string, Draft>();
  /** When the oldest decision came that no write has taken up yet. */
  decidedAt: number | undefined;
  readonly holds: Holds;
  private readonly orphaning: Orphaning;
  private readonly planner: WorkPlanner;
  private readonly auditor: Auditor;
  private everythingDue = true;
  private readonly dueKeys = new Set<string>();
  private readonly dueWorks = new Set<string>();
  private readonly unassigned = new Set<string>();
  private readonly tasks = new Map<string, Task>();
  private readonly creating: Task;
  /** Names that belong to works which the cache does not show. */
  private readonly taken = new Set<string>();

  constructor(
    private readonly context: MailboxContext,
    readonly cluster: string,
  ) {
    this.holds = new Holds(context, cluster, () => this.touchWaiting());
    this.orphaning = new Orphaning(context, cluster, () => this.touchWaiting());
    this.planner = new WorkPlanner(context, cluster, this.holds, this.orphaning);
    this.auditor = new Auditor(context, this.planner, cluster);
    this.creating = new Task(context.io);
  }

  get idle(): boolean {
    const due = this.dueKeys.size + this.dueWorks.size + this.unassigned.size + this.writing.size;
    return due === 0 && !this.everythingDue;
  }

  get troubled(): boolean {
    return this.problems().length > 0 || this.context.customiser.obstacles.concern(this.cluster);
  }

  problems(): string[] {
    const unrecorded = this.keeping.size > 0 ? this.orphaning.error : undefined;
    if (unrecorded !== undefined)
      return [`Cannot record on ManagedCluster ${this.cluster} what it keeps: ${unrecorded}`];
    // A write that waits to be confirmed again has not ended, and keeps its error and its backoff.
    if (this.idle && this.context.loader.idle) {
      this.creating.reset();
      this.tasks.clear();
      return [];
    }
    return [this.creating, ...this.tasks.values()].flatMap(({ error }) =>
      error === undefined ? [] : [`Cannot deliver to cluster ${this.cluster}: ${error}`],
    );
  }

  touchAll(): void {
    this.everythingDue = true;
  }

  touch(key: string): void {
    this.dueKeys.add(key);
  }

  touchWork(name: string, entries: readonly ManifestEntry[] = []): void {
    this.dueWorks.add(name);
    for (const { ref } of entries) this.dueKeys.add(ref.key);
  }

  /** Looks again at what it keeps, and at what it holds back. */
  touchWaiting(): void {
    for (const name of this.keeping.keys()) this.dueWorks.add(name);
    for (const key of this.holds.keys) this.dueKeys.add(key);
  }

  reconcile(): void {
    if (this.idle) return;
    this.holds.refresh();
    this.locateDue();
    const drafts = new Map<string, Draft>();
    for (const name of this.dueWorks) {
      if (this.writing.size + drafts.size >= WRITES_IN_FLIGHT) break;
      const draft = this.review(name);
      if (draft?.base && this.differs(draft.base, draft)) drafts.set(name, draft);
      if (this.context.io.yields()) break;
    }
    this.assignUnassigned(drafts);
    this.auditor.reconcile(drafts.size === 0 && this.idle && this.context.loader.idle);
    for (const draft of drafts.values()) this.write(draft);
  }

  private works(): Work[] {
    return this.context.caches.works.inMailbox(this.context.name, this.cluster);
  }

  private locateDue(): void {
    if (this.everythingDue) {
      this.everythingDue = false;
      for (const { name } of this.works()) this.dueWorks.add(name);
      for (const key of [...this.unassigned, ...this.holds.keys]) this.dueKeys.add(key);
      const { entries, destinations } = this.context.wanted();
      if (destinations.has(this.cluster)) for (const key of entries.keys()) this.dueKeys.add(key);
    }
    for (const key of this.dueKeys) {
      this.unassigned.delete(key);
      const holders = this.planner.holders(key);
      for (const { name } of holders) this.dueWorks.add(name);
      if (holders.length === 0 && this.planner.selected(key)) this.unassigned.add(key);
      else this.holds.forget(key);
    }
    this.dueKeys.clear();
  }

  /** Undefined if the work is gone, or cannot be written just now; it then stays due. */
  private review(name: string): Draft | undefined {
    const { caches, freshness, removals } = this.context;
    if (this.writing.has(name) || this.tasks.get(name)?.free === false) return undefined;
    const work = caches.works.items.get(workKey(this.cluster, name));
    if (work === undefined || !caches.works.isOurs(work) || work.binding !== this.context.name) {
      for (const known of [this.dueWorks, this.keeping, this.tasks]) known.delete(name);
      removals.revoke(workKey(this.cluster, name));
      return undefined;
    }
    if (!freshness.mayOverwrite(work.stamp, this.context.wanted().policy)) {
      this.dueWorks.add(name);
      return undefined;
    }
    this.dueWorks.delete(name);
    const { draft, outgrown, keeps } = this.planner.review(work, () => this.dueWorks.add(name));
    for (const key of outgrown) this.unassigned.add(key);
    if (keeps.size > 0) this.keeping.set(name, keeps);
    else this.keeping.delete(name);
    if (!this.differs(work, draft) && this.context.loader.idle) this.tasks.delete(name);
    return draft;
  }

  private differs(work: Work, draft: Draft): boolean {
    if (!matchesDraft(work, draft) || draft.entries.length === 0) return true;
    // A work that is only waiting to go is not claimed for this hub, which may turn out to be the wrong one.
    return (work.edited || work.hub !== this.context.identity) && this.context.wanted().destinations.has(this.cluster);
  }

  private assignUnassigned(drafts: Map<string, Draft>): void {
    if (this.unassigned.size === 0) return;
    const inFlight = new Set([...this.writing.values()].flatMap(({ entries }) => entries.map(({ ref }) => ref.key)));
    for (const key of this.unassigned) {
      const selected = this.planner.selected(key);
      // Each of these cases touches the key again when it ends.
      const entry = selected && !inFlight.has(key) ? this.planner.newEntry(selected) : undefined;
      const draft = entry && this.draftWithRoom(entry, drafts);
      if (entry && draft === undefined) return;
      this.unassigned.delete(key);
      if (entry) {
        draft?.entries.push(entry);
        inFlight.add(key);
      }
      // The drafts are few and small, and to stop halfway through one would cost a write for the rest.
      if (entry === undefined && this.context.io.yields()) return;
    }
  }

  /** Undefined if the object must wait for a write to end. */
  private draftWithRoom(entry: ManifestEntry, drafts: Map<string, Draft>): Draft | undefined {
    const { settings } = this.context;
    const takes = (holder: Work | Draft): boolean =>
      hasRoom(holder, entry, settings) && !holder.entries.some(({ ref }) => ref.key === entry.ref.key);
    const single = settings.maxNumWrapped === 1;
    const open = single ? undefined : [...drafts.values()].find(takes);
    if (open) return open;
    // Joining the next write of a work keeps a stream of new objects from making a work each.
    if (this.writing.size + drafts.size >= WRITES_IN_FLIGHT || [...this.writing.values()].some(takes)) return undefined;
    for (const work of single ? [] : this.works()) {
      const draft = !drafts.has(work.name) && takes(work) ? this.review(work.name) : undefined;
      if (draft === undefined) continue;
      if (takes(draft) || this.differs(work, draft)) drafts.set(work.name, draft);
      if (takes(draft)) return draft;
    }
    const busy = !this.creating.free || [...drafts.values()].some(({ base }) => base === undefined);
    const name = busy ? undefined : this.freeName(entry);
    return name === undefined ? undefined : obtain(drafts, name, () => this.planner.emptyDraft(name));
  }

  private freeName(first: ManifestEntry): string | undefined {
    const { caches, name: binding } = this.context;
    const { wdsName, maxNumWrapped } = this.context.settings;
    const uid = caches.bindings.items.get(binding)?.metadata.uid;
    if (maxNumWrapped === 1 && uid === undefined) return undefined;
    for (let number = 0; ; number += 1) {
      const name =
        maxNumWrapped === 1
          ? singleWorkName(uid ?? '', wdsName, first.uid, number)
          : numberedWorkName(binding, wdsName, number);
      const used =
        this.taken.has(name) || this.writing.has(name) || caches.works.items.has(workKey(this.cluster, name));
      if (!used) return name;
    }
  }

  private write(draft: Draft): void {
    const { caches, io, freshness, loader, removals, name: binding } = this.context;
    const { name, base, entries } = draft;
    const before = new Map(base?.entries.map((entry) => [entry.ref.key, entry]));
    const changed = entries.filter((entry) => !sameManifestEntry(entry, before.get(entry.ref.key)));
    for (const { ref } of changed) loader.spend(ref, this.cluster);
    for (const { ref } of entries) before.delete(ref.key);
    const removed = [...before.values()];
    const { decidedAt } = this;
    const delivers = changed.length + removed.length > 0;
    if (delivers) this.decidedAt = undefined;
    this.auditor.expect(changed, removed, base);
    const written = writeWork(this.context, this.cluster, draft, {
      binding,
      bindingGeneration: caches.bindings.items.get(binding)?.metadata.generation ?? 0,
      wdsName: this.context.settings.wdsName,
      hub: this.context.identity,
      stamp: freshness.stamp(this.context.wanted().policy, base?.stamp),
    });
    const task = base ? obtain(this.tasks, name, () => new Task(io)) : this.creating;
    const ended = (): void => {
      this.writing.delete(name);
      this.touchWork(name, [...entries, ...removed]);
    };
    this.writing.set(name, draft);
    task.run(
      written,
      (stored) => {
        ended();
        if (delivers && decidedAt !== undefined) this.context.telemetry.took('wrap', decidedAt);
        this.auditor.reconcile(false);
        io.note(`${workKey(this.cluster, name)}: ${summary(changed, removed, draft)}`);
        const work = caches.works.items.get(workKey(this.cluster, name));
        const altered = entries.length > 0 && work?.resourceVersion === stored?.metadata.resourceVersion;
        if (altered && work && !matchesDraft(work, draft)) {
          task.backOff(`the server changed ManifestWork ${name} as it stored it. Look for a mutating webhook.`);
        }
      },
      (error) => {
        ended();
        this.decidedAt = decidedAt ?? this.decidedAt;
        removals.revoke(workKey(this.cluster, name));
        if (error instanceof LostRace && error.winner && !isWatched(this.context, error.winner)) this.taken.add(name);
      },
    );
  }
}

function summary(changed: readonly ManifestEntry[], removed: readonly ManifestEntry[], { removing }: Draft): string {
  const names = (entries: readonly ManifestEntry[]): string => someOf(entries.map(({ ref }) => describe(ref)));
  const parts = [
    changed.length > 0 && `wrote ${names(changed)}, as selected`,
    removed.length > 0 && `removed ${names(removed)}, confirmed as unwanted or taken over`,
    removing.length > 0 && `marked ${count(removing.length, 'object')} for removal`,
  ];
  return parts.filter(Boolean).join('; ') || 'brought its marks up to date';
}
