import { describe } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import type { FleetFacts } from '../../model/facts.js';
import type { Hold } from '../../model/gates.js';
import { owningPolicy } from '../../model/policy/binding-spec.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { goesTo, type Decision, type SelectedObject } from '../../model/resolution.js';
import { matchesDraft, sameManifestEntry, type Draft } from '../../model/work/draft.js';
import { workKey } from '../../model/work/names.js';
import { entryIn } from '../../model/work/packing.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import type { Requeue } from '../../runtime/requeue.js';
import { LostRace, Task } from '../../runtime/task.js';
import { WorkQueue } from '../../runtime/work-queue.js';
import { confirmRemoval, type Removal } from '../../stages/pack/decide-removal.js';
import type { DesiredWorks, EntryRequest, Plan, PlanFacts, StoredWorks } from '../../stages/pack/plan.js';
import { planWorks } from '../../stages/pack/plan-works.js';
import { count, someOf } from '../../util/text.js';
import type { CacheFreshness } from '../../verify/cache-freshness.js';
import type { RemovalVerdict, RemovalVerifier } from '../../verify/removal-verifier.js';
import { Auditor } from './auditor.js';
import type { Customiser } from './customiser.js';
import { Dependants } from './dependants.js';
import type { TransportDependencies } from './dependencies.js';
import { Holds } from './holds.js';
import type { ManifestLoader } from './manifest-loader.js';
import { PartWriter } from './part-writer.js';
import { yieldToStaged } from './staged-rivals.js';
import { Staging, type OptOutCheck, type Source } from './staging.js';
import { isWatched, writeWork } from './work-writer.js';

/** What the mailboxes of one transport actor share. */
export interface MailboxServices {
  /** Every decision so far, merged. */
  readonly wanted: () => Decision;
  readonly freshness: CacheFreshness;
  readonly customiser: Customiser;
  readonly optOut: OptOutCheck;
  readonly loader: ManifestLoader;
  readonly removals: RemovalVerifier;
  readonly requeue: Requeue;
}

/**
 * One Binding's works in one cluster's mailbox, which is the cluster's namespace in the ITS. It tracks what is dirty,
 * has `planWorks` decide what to do about it, and starts the reads and writes of the plan.
 */
export class Mailbox {
  readonly writing = new Map<string, Draft>();
  readonly holds: Holds;
  readonly staging: Staging;
  /** When the oldest decision came that no write has taken up yet. */
  decidedAt: number | undefined;
  private readonly auditor: Auditor;
  private readonly dependants: Dependants;
  private readonly parts: PartWriter;
  /** What the last pass went by. */
  private source: Source = { from: 'wait' };
  private allDirty = true;
  private readonly dirtyObjects = new Set<string>();
  private readonly unassigned = new Set<string>();
  /** By name. New works share the one backoff of `creating`, since each attempt may choose another name. */
  private readonly works: WorkQueue;
  private readonly creating: Task;
  /** Names that belong to works which the cache does not show. */
  private readonly taken = new Set<string>();
  private readonly readAsKept = new Set<string>();
  private readonly awaitedRules = new Set<string>();

  constructor(
    private readonly deps: TransportDependencies,
    private readonly shared: MailboxServices,
    readonly cluster: string,
  ) {
    this.holds = new Holds(deps, cluster, shared.requeue, () => this.enqueueHeld());
    this.auditor = new Auditor(deps, cluster);
    this.dependants = new Dependants(deps, cluster, (key) => this.enqueueObject(key));
    this.works = new WorkQueue(deps.io);
    this.creating = new Task(deps.io);
    this.parts = new PartWriter(deps, cluster, (name) => this.works.add(name));
    this.staging = new Staging(deps, shared.optOut, cluster, () => this.enqueueAll());
  }

  get idle(): boolean {
    return !this.allDirty && this.works.idle && this.dirtyObjects.size + this.unassigned.size + this.writing.size === 0;
  }

  problems(): string[] {
    const { creating, works, holds } = this;
    const problem = this.staging.problem ?? holds.problem;
    if (problem !== undefined) return [problem];
    // A write that waits to be confirmed again has not ended, and keeps its error and its backoff.
    if (this.idle && this.shared.loader.idle) {
      creating.reset();
      works.forgetAll();
    }
    const errors = [...(creating.error === undefined ? [] : [creating.error]), ...works.errors];
    return errors.map((error) => `Cannot deliver to cluster ${this.cluster}: ${error}`);
  }

  enqueueAll(): void {
    this.allDirty = true;
  }

  enqueueObject(key: string): void {
    this.dirtyObjects.add(key);
  }

  enqueueWork(name: string, entries: readonly ManifestEntry[]): void {
    this.works.add(name);
    for (const { ref } of entries) this.dirtyObjects.add(ref.key);
  }

  enqueueHeld(): void {
    for (const name of this.holds.removals.keys()) this.works.add(name);
    for (const key of this.holds.changes.keys()) this.dirtyObjects.add(key);
  }

  reconcile(): void {
    if (this.idle) return;
    const { loader, customiser, wanted } = this.shared;
    const source = (this.source = this.staging.sourceFor(wanted()));
    if (source.from === 'wait') return;
    if (this.staging.isNew(source)) {
      this.allDirty = true;
      customiser.forgetCluster(this.cluster);
    }
    if (source.from === 'frozen') return this.leaveAsItIs();
    const desired = this.desired();
    this.locateDirtyObjects(desired);
    const plan = planWorks(desired, this.stored(), this.facts());
    for (const key of plan.outgrown) this.unassigned.add(key);
    for (const key of plan.handled) this.unassigned.delete(key);
    for (const key of plan.noLongerKept) this.readAsKept.delete(key);
    this.holds.update(plan.holds);
    for (const [work, removals] of plan.reads) {
      this.works.dirty.delete(work.name);
      if (!plan.writes.some(({ base }) => base === work)) this.settle(work);
      this.confirm(work, removals, desired.policy);
    }
    this.auditor.reconcile(plan.writes.length === 0 && this.idle && loader.idle);
    for (const draft of plan.writes) this.write(draft, desired);
    if (this.awaitRules(plan)) this.reconcile();
  }

  /** Notes the orphaning rules that held removals wait for, and forgets those that are stored. True if any is new. */
  private awaitRules({ holds }: Plan): boolean {
    const { caches, name } = this.deps;
    const { awaitedRules, cluster } = this;
    const lacksRule = (key: string): boolean =>
      caches.works.holders(name, key, cluster).some((work) => !entryIn(work, key)?.orphan);
    for (const key of awaitedRules) if (!lacksRule(key)) awaitedRules.delete(key);
    const added = [...holds.removals.values()]
      .flat()
      .flatMap((kept) => ('hold' in kept && kept.hold.awaitsRules) || [])
      .filter((key) => !awaitedRules.has(key));
    for (const key of added) {
      awaitedRules.add(key);
      this.enqueueObject(key);
    }
    return added.length > 0;
  }

  /** Everything is planned again when the freeze ends, so nothing need be remembered. */
  private leaveAsItIs(): void {
    const { holds, works } = this;
    this.allDirty = false;
    for (const each of [this.dirtyObjects, this.unassigned, holds.changes, holds.removals]) each.clear();
    for (const name of works.dirty) works.dirty.delete(name);
  }

  /** For a work that needs no write. */
  private settle(work: Work): void {
    const { parts, works } = this;
    if (parts.isDue(work)) works.run(work.name, parts.create(work), (known) => parts.onCreated(work, known));
    else if (this.shared.loader.idle) works.forget(work.name);
  }

  private desired(): DesiredWorks {
    const { caches, name } = this.deps;
    const { policy, entries, destinations } = this.shared.wanted();
    const isDestination = destinations.has(this.cluster);
    const staged = isDestination && this.source.from === 'revision' ? this.source : undefined;
    const selected = (key: string): SelectedObject | undefined => {
      if (staged) return staged.objects.selected(key);
      const entry = isDestination ? entries.get(key) : undefined;
      return goesTo(entry, this.cluster) ? entry : undefined;
    };
    const bindingUid = caches.bindings.items.get(name)?.metadata.uid;
    const isStaged = caches.policyIndex.staged.has(name);
    return { policy, cluster: this.cluster, isDestination, selected, bindingUid, isStaged, rollout: staged?.mark };
  }

  private stored(): StoredWorks {
    const { works, writing, taken, cluster } = this;
    const { freshness, wanted } = this.shared;
    return {
      dirty: this.dirtyWorks(),
      unassigned: this.unassigned,
      writing: [...writing.values()],
      canCreate: this.creating.free,
      isWritable: ({ name, stamp }) => {
        if (writing.has(name) || !works.isFree(name)) return false;
        if (freshness.mayOverwrite(stamp, wanted().policy)) return true;
        works.add(name);
        return false;
      },
      isNameTaken: (name) =>
        taken.has(name) || writing.has(name) || this.deps.caches.works.items.has(workKey(cluster, name)),
    };
  }

  private facts(): PlanFacts {
    const { caches, gates, settings, identity, name, io } = this.deps;
    const { freshness, loader, removals, wanted } = this.shared;
    const { cluster, readAsKept, awaitedRules } = this;
    const binding = caches.bindings.items.get(name)?.metadata;
    const isClusterFresh =
      caches.works.hasMailbox(name, cluster) || freshness.isFresh(wanted().destinations.get(cluster) ?? -Infinity);
    return {
      caches,
      gates,
      settings,
      identity,
      readAsKept,
      awaitedRules,
      handWritten: binding !== undefined && owningPolicy(binding) === undefined,
      carriers: (key) => caches.partition.carriers(key, cluster),
      allWorks: () => {
        const works = caches.partition.worksIn(cluster);
        return works === 'unknown' ? works : [...works, ...caches.featureWorks.flatMap((of) => of.inCluster(cluster))];
      },
      hasUnexplainedReport: (key) => {
        const report = caches.workStatuses.reportFor(key, cluster);
        return report !== undefined && !report.observation && caches.knownCarriers(key, cluster).length === 0;
      },
      entryFor: (request) => loader.entryFor(request, isClusterFresh || request.handingOver),
      complete: (request, entry) => this.complete(request, entry),
      removalState: (work, key) => removals.stateOf(work.key, key),
      shouldYield: () => io.yields(),
    };
  }

  private complete(request: EntryRequest, loaded: ManifestEntry): ManifestEntry | Hold {
    const { customiser, wanted } = this.shared;
    const { cluster, source } = this;
    const isInRevision = (key: string): boolean => source.from === 'revision' && !!source.objects.selected(key);
    const entry = this.dependants.complete(request, loaded, wanted().policy, isInRevision);
    const yielded = 'gate' in entry ? undefined : yieldToStaged(this.deps, request, entry);
    if (yielded === undefined) return entry;
    customiser.waits.add(loaded.ref.key, cluster, yielded.wakeOn, false);
    if (yielded.conflict !== undefined) customiser.conflicts.note(loaded.ref.key, cluster, yielded.conflict);
    return yielded.result;
  }

  /** Each dirty object makes the works that hold it dirty. One that is selected and has no work is unassigned. */
  private locateDirtyObjects({ isDestination, selected }: DesiredWorks): void {
    const { caches, name } = this.deps;
    const { dirtyObjects, unassigned, holds, cluster } = this;
    if (this.allDirty) {
      this.allDirty = false;
      for (const work of caches.works.inMailbox(name, cluster)) this.works.add(work.name);
      for (const key of [...unassigned, ...holds.changes.keys()]) dirtyObjects.add(key);
      const keys = this.source.from === 'revision' ? this.source.keys() : this.shared.wanted().entries.keys();
      if (isDestination) for (const key of keys) dirtyObjects.add(key);
    }
    for (const key of dirtyObjects) {
      unassigned.delete(key);
      const holders = caches.works.holders(name, key, cluster);
      for (const work of holders) this.works.add(work.name);
      if (holders.length === 0 && selected(key)) unassigned.add(key);
      else holds.changes.delete(key);
    }
    dirtyObjects.clear();
  }

  /** Yields the dirty works that exist, and forgets those that have gone. */
  private *dirtyWorks(): Generator<Work> {
    const { caches, name: binding } = this.deps;
    for (const name of this.works.dirty) {
      const work = caches.works.items.get(workKey(this.cluster, name));
      if (work && caches.works.isOurs(work) && work.binding === binding) {
        yield work;
      } else if (!this.writing.has(name) && this.works.isFree(name)) {
        this.works.dirty.delete(name);
        this.works.forget(name);
        this.holds.removals.delete(name);
        this.shared.removals.revoke(workKey(this.cluster, name));
      }
    }
  }

  /** Has live reads confirm the removals that the work is marked for. Each verdict makes the work dirty. */
  private confirm(work: Work, removals: readonly Removal[], planned: CompiledPolicy): void {
    const question = (reads: FleetFacts, removal: Removal): RemovalVerdict => {
      const facts = { ...this.facts(), work, from: this.desired() };
      const verdict = confirmRemoval(removal, planned, reads, facts, facts.gates);
      if (verdict !== 'mustStay') return verdict;
      this.readAsKept.add(removal.key);
      return 'stay';
    };
    this.shared.removals.review(work.key, removals, question, () => this.works.add(work.name));
  }

  private write(draft: Draft, desired: DesiredWorks): void {
    const { caches, io, telemetry } = this.deps;
    const { freshness, loader, removals } = this.shared;
    const { name, base, entries } = draft;
    const key = workKey(this.cluster, name);
    const before = new Map(base?.entries.map((entry) => [entry.ref.key, entry]));
    const changed = entries.filter((entry) => !sameManifestEntry(entry, before.get(entry.ref.key)));
    for (const { ref } of changed) loader.spendConfirmation(ref, this.cluster);
    for (const { ref } of entries) before.delete(ref.key);
    const removed = [...before.values()];
    const { decidedAt } = this;
    const delivers = changed.length + removed.length > 0;
    if (delivers) this.decidedAt = undefined;
    this.auditor.expect(desired, changed, removed, base);
    const stamp = freshness.stamp(desired.policy, base?.stamp);
    const send = (): Promise<KubeObject | undefined> => writeWork(this.deps, this.cluster, draft, stamp);
    const written = this.parts.beforeWrite(draft)?.then(send) ?? send();
    const task = base ? this.works.taskOf(name) : this.creating;
    const ended = (): void => {
      this.writing.delete(name);
      this.enqueueWork(name, [...entries, ...removed]);
    };
    const onSuccess = (stored: KubeObject | undefined): void => {
      ended();
      if (delivers && decidedAt !== undefined) telemetry.took('wrap', decidedAt);
      this.auditor.reconcile(false);
      io.note(`${key}: ${summary(changed, removed, draft)}`);
      const work = caches.works.items.get(key);
      const isThisWrite = entries.length > 0 && work?.resourceVersion === stored?.metadata.resourceVersion;
      if (isThisWrite && work && !matchesDraft(work, draft)) {
        task.backOff(`the server changed ManifestWork ${name} as it stored it. Look for a mutating webhook.`);
      }
    };
    const onFailure = (error: unknown): void => {
      ended();
      this.decidedAt = decidedAt ?? this.decidedAt;
      removals.revoke(key);
      if (error instanceof LostRace && error.winner && !isWatched(this.deps, error.winner)) this.taken.add(name);
    };
    this.writing.set(name, draft);
    if (base) this.works.run(name, written, onSuccess, onFailure);
    else task.run(written, onSuccess, onFailure);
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
