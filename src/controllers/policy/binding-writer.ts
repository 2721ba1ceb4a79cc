import { isDeepStrictEqual } from 'node:util';
import { apiVersionOf } from '../../api/identity.js';
import { BINDING_FINALIZER, REMOVING } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { Binding, Modulation } from '../../api/policy.js';
import { BINDINGS } from '../../api/well-known.js';
import type { Cached } from '../../cache/cache.js';
import { isLoading } from '../../cache/policy-caches.js';
import { writeThrough } from '../../cache/write-through.js';
import { isTooLarge } from '../../kube/errors.js';
import {
  contentsOf,
  droppedFields,
  isPolicyReference,
  ownerReferenceTo,
  owningPolicy,
  sameContents,
  specOf,
  TOO_LARGE_TO_STORE,
  type Contents,
} from '../../model/policy/binding-spec.js';
import { strategyMarks } from '../../model/policy/strategies.js';
import type { Verdict } from '../../model/policy/verdict.js';
import { wakeKey } from '../../model/wake-keys.js';
import { markOf } from '../../model/work/names.js';
import { stampedMetadata, stampOf } from '../../model/work/stamp.js';
import { Debounce } from '../../runtime/debounce.js';
import { Requeue } from '../../runtime/requeue.js';
import type { Task } from '../../runtime/task.js';
import {
  allowedRemovals,
  deferCrossings,
  planBinding,
  takeRemovals,
  withoutAdditions,
  type Plan,
} from '../../stages/select/binding-plan.js';
import type { Selection } from '../../stages/select/selection.js';
import { obtain } from '../../util/collections.js';
import { count } from '../../util/text.js';
import { CacheFreshness } from '../../verify/cache-freshness.js';
import { RemovalVerifier, type RemovalVerdict } from '../../verify/removal-verifier.js';
import { AdditionVerifier } from './binding-additions.js';
import type { PolicyDependencies } from './dependencies.js';
import type { PolicyGate } from './policy-gate.js';

type StoredBinding = Binding & Cached;
/** How much of the selection a write holds. A fallback is what is left to write when the whole is too large. */
type Extent = 'complete' | 'partial' | 'fallback';

const STATUS_ONLY_DELAY_MS = 2_000;
const TOO_LARGE_RETRY_MS = 60_000;
// Past this many entries a write takes the server long enough to hold up the works, which matter more.
const COSTLY_ENTRIES = 100;
const STREAMING_PAUSE_MS = 1_000;
const HEAD_START_PER_ENTRY_MS = 0.03;
const VERDICTS: Record<Verdict, RemovalVerdict> = { no: 'go', yes: 'stay', broken: 'stay', unknown: 'undecided' };

/** Keeps a policy's Binding equal to its selection. */
export class BindingWriter {
  /** The last decision that is wholly in the Binding. */
  settledSerial = 0;
  /** It has something to remove, and removals are held. */
  holding = false;
  private due = true;
  /** When the oldest decision came that no write has taken up yet. */
  private decidedAt: number | undefined;
  /** Versions that have moved only through a change of status are written late, and together. */
  private readonly statusOnly: Debounce;
  private statusOnlyDue = false;
  /**
   * A new policy's first Binding overwrites nobody's, and Bindery delivers nothing from it, so it is not confirmed. If
   * its lists are slow it takes several writes, which count as one until somebody else writes.
   */
  private isFirst = false;
  private headStart: 'owed' | 'given' = 'owed';
  /** The size that the server refused. It is not tried again while `tooLargeRetry` is pending. */
  private tooLarge: { entries: number } | undefined;
  private readonly tooLargeRetry: Debounce;
  /** What a Binding that was deleted by hand held, so that entries which cannot be matched come back too. */
  private lastStored: StoredBinding | undefined;
  /** Entry fields that the server was seen to drop, for when its CRD may not be read. */
  private readonly pruned = new Set<string>();
  private readonly freshness: CacheFreshness;
  private readonly additions: AdditionVerifier;
  private readonly removals: RemovalVerifier;
  private readonly requeue: Requeue;
  /** The Binding's finalizer waits for the works to go, so it has one only if Bindery writes them. */
  private readonly finalizers: readonly string[];

  constructor(
    private readonly deps: PolicyDependencies,
    private readonly selection: Selection,
    /** Shared with the other writes to the Binding. */
    private readonly task: Task,
    private readonly policyGates: readonly PolicyGate[],
  ) {
    this.freshness = new CacheFreshness(deps);
    this.additions = new AdditionVerifier(deps, () => this.markDirty());
    this.removals = new RemovalVerifier(deps);
    this.requeue = new Requeue(deps.io, () => this.markDirty());
    this.statusOnly = new Debounce(deps.io, () => (this.due = this.statusOnlyDue = true));
    this.tooLargeRetry = new Debounce(deps.io, () => this.markDirty());
    this.finalizers = deps.caches.delivers ? [BINDING_FINALIZER] : [];
  }

  problems(): string[] {
    const errors = [this.additions.error, this.removals.error, this.due ? this.freshness.error : undefined];
    const tooLarge =
      this.tooLarge &&
      `Binding ${this.deps.name} ${TOO_LARGE_TO_STORE}, so it is out of date. ` +
        `${this.deps.caches.delivers ? 'Delivery goes on without it. ' : ''}Split the policy to have it recorded.`;
    return [tooLarge, ...errors].filter((problem) => problem !== undefined);
  }

  markDirty(): void {
    this.due = true;
  }

  decided(): void {
    this.decidedAt ??= performance.now();
    this.markDirty();
  }

  policyChanged(): void {
    this.additions.revokeAll();
    this.tooLargeRetry.cancel();
    this.markDirty();
  }

  bindingChanged(before: Metadata | undefined, after: Metadata | undefined): void {
    this.markDirty();
    if (!this.freshness.isForeign(before, after)) return;
    this.isFirst = false;
    this.freshness.invalidate();
    this.additions.revokeAll();
    this.removals.revokeAll();
  }

  reconcile(stored: StoredBinding | undefined): void {
    if (this.due && this.task.free && !this.selection.resetting && !this.givesHeadStart()) this.update(stored);
    this.removals.reconcile();
  }

  private givesHeadStart(): boolean {
    const { size } = this.selection.entries;
    if (this.headStart === 'given' || !this.deps.caches.delivers) return false;
    if (size <= COSTLY_ENTRIES && this.decidedAt === undefined) return false;
    this.headStart = 'given';
    if (size > COSTLY_ENTRIES) this.task.pause(size * HEAD_START_PER_ENTRY_MS);
    // The transport actor was sent the decision first, so its turn comes before the next one of this actor.
    else this.deps.io.soon(() => undefined);
    return true;
  }

  private update(stored: StoredBinding | undefined): void {
    const { policy, serial } = this.selection;
    if (stored && !this.freshness.mayOverwrite(stampOf(stored.metadata), policy)) return;
    this.due = false;
    this.headStart = 'owed';
    const isOfThisPolicy = this.lastStored && owningPolicy(this.lastStored.metadata)?.uid === policy.uid;
    this.lastStored = stored ?? (isOfThisPolicy ? this.lastStored : undefined);
    const before = contentsOf(this.lastStored?.spec);
    const { caches } = this.deps;
    this.isFirst ||= caches.delivers && !this.lastStored && !caches.policies.items.get(policy.name)?.status;
    const plan = this.plan(before);
    if (!this.selection.busy && !isLoading(caches, policy)) this.isFirst = false;
    this.additions.readBatch(policy, plan.unconfirmed);
    const mark = takeRemovals(plan, this.reviewRemovals(plan, stored));
    if (!caches.delivers && !this.holding) deferCrossings(plan, before);
    const unconfirmed = plan.unconfirmed.entries.length + plan.unconfirmed.destinations.length;
    const complete = unconfirmed === 0 && (plan.leaving.length === 0 || this.holding);
    const urgent = plan.change === 'content' || !this.hasMetadata(stored, mark);
    if (!urgent) this.tooLarge = undefined;
    // A Binding that cannot take its additions can still shed what has left, until the rest fits.
    const blocked = this.tooLarge && this.tooLargeRetry.pending && plan.entries.size >= this.tooLarge.entries;
    if (blocked) {
      const shed = stored ? withoutAdditions(plan, before) : contentsOf(undefined);
      if (this.hasMetadata(stored, mark) && sameContents(shed, before)) this.settledSerial = serial;
      else this.write(stored, shed, mark, 'fallback');
    } else if (urgent || (plan.change === 'status' && this.statusOnlyDue)) {
      this.write(stored, plan, mark, complete ? 'complete' : 'partial');
    } else {
      if (plan.change === 'status') this.statusOnly.schedule(STATUS_ONLY_DELAY_MS);
      // Everything that was confirmed is stored, and would otherwise be remembered until the policy is next edited.
      else if (complete) this.additions.revokeAll();
      if (complete) this.settledSerial = serial;
      if (complete) this.decidedAt = undefined;
    }
  }

  private plan(stored: Contents): Plan {
    const { policy, entries, destinations } = this.selection;
    const { caches } = this.deps;
    const schema = caches.schemas.binding;
    const storable = new Map<Modulation, Modulation>();
    const keeps = ([field]: [string, unknown]): boolean =>
      schema?.keeps(`spec.workload.clusterScope.${field}`) ?? !this.pruned.has(field);
    return planBinding({
      stored,
      policy,
      entries,
      destinations,
      facts: caches,
      storable: (all) => obtain(storable, all, () => Object.fromEntries(Object.entries(all).filter(keeps))),
      mayWriteEntry: (entry, version) =>
        this.isFirst || this.freshness.covers(entry, version) || this.additions.isConfirmed(entry.object),
      mayAddDestination: (cluster, asOf) =>
        this.isFirst || this.freshness.isFresh(asOf) || this.additions.isConfirmed(cluster),
    });
  }

  /** The next step for each removal that the gates allow. Whatever must stay for now is requeued. */
  private reviewRemovals(plan: Plan, stored: StoredBinding | undefined): Map<string, 'mark' | 'remove' | 'keep'> {
    const { gates, name } = this.deps;
    const { guards } = this.selection.policy;
    const permits = (): boolean => this.policyGates.every((gate) => gate.permits());
    const { allowed, holds } = allowedRemovals(plan, { ...gates, permits });
    const someHeld = plan.leaving.length > allowed.length;
    this.holding =
      someHeld && (holds[0]?.state === 'paused' || this.policyGates.some((gate) => gate.reason !== undefined));
    const kept = [...plan.undecided, ...(someHeld ? plan.leaving : [])];
    const keys = [...kept.flatMap((item) => item.wakeOn()), ...holds.flatMap((hold) => hold.wakeOn)];
    if (kept.length > 0) this.requeue.on([...keys, wakeKey.policy(name)], plan.entries.size);
    else this.requeue.cancel();
    const marks = new Set(stored?.metadata.annotations?.[REMOVING]?.split(','));
    return this.removals.review(
      name,
      allowed.map((item) => ({ ...item, marked: marks.has(markOf(item.key)) })),
      (facts, { match }) => {
        const policy = facts.policy(name);
        // The gates went by the cached guards, so a policy that was suspended or limited since confirms nothing.
        if (policy === 'unknown' || !isDeepStrictEqual(policy.guards, guards)) return 'undecided';
        return VERDICTS[match(policy, facts)];
      },
      () => this.markDirty(),
    );
  }

  private annotations(mark: string | undefined): Record<string, string | undefined> {
    return { [REMOVING]: mark, ...strategyMarks(this.deps.caches.policies.items.get(this.deps.name)) };
  }

  private hasMetadata(stored: StoredBinding | undefined, mark: string | undefined): boolean {
    if (stored === undefined) return false;
    const { metadata } = stored;
    const owner = owningPolicy(metadata);
    return (
      owner?.uid === this.selection.policy.uid &&
      owner.controller === true &&
      Object.entries(this.annotations(mark)).every(([key, value]) => metadata.annotations?.[key] === value) &&
      this.finalizers.every((finalizer) => metadata.finalizers?.includes(finalizer))
    );
  }

  private write(stored: StoredBinding | undefined, contents: Contents, mark: string | undefined, extent: Extent): void {
    const { caches, wds, telemetry, io, name } = this.deps;
    const { policy, serial } = this.selection;
    const base = stored?.metadata;
    const others = base?.ownerReferences?.filter((owner) => !isPolicyReference(owner) && !owner.controller) ?? [];
    const metadata = {
      ...stampedMetadata(base, this.freshness.stamp(policy, undefined), this.annotations(mark)),
      name,
      ownerReferences: [ownerReferenceTo(policy), ...others],
      finalizers: [...new Set([...(base?.finalizers ?? []), ...this.finalizers])],
    };
    const spec = specOf(contents);
    const body = JSON.stringify({ apiVersion: apiVersionOf(BINDINGS), kind: BINDINGS.kind, metadata, spec });
    const sent = stored ? wds.replace(BINDINGS, { name }, body) : wds.create(BINDINGS, undefined, body);
    const { size } = contents.entries;
    const startedAt = performance.now();
    const decidedAt = extent === 'complete' ? this.decidedAt : undefined;
    if (extent !== 'partial') this.decidedAt = undefined;
    this.statusOnlyDue = false;
    const refusedForSize = (error: unknown): undefined => {
      if (!isTooLarge(error) || extent === 'fallback') throw error;
    };
    this.task.run(
      writeThrough(caches.bindings, { name }, stored, sent).catch(refusedForSize),
      (written) => {
        this.markDirty();
        if (written === undefined) {
          this.tooLarge = { entries: size };
          this.tooLargeRetry.cancel();
          return this.tooLargeRetry.schedule(TOO_LARGE_RETRY_MS);
        }
        if (extent !== 'fallback') this.tooLarge = undefined;
        if (extent === 'complete') this.settledSerial = serial;
        if (decidedAt !== undefined) telemetry.took('resolve', decidedAt);
        io.note(`Wrote the Binding: ${count(size, 'object')} for ${count(contents.destinations.size, 'cluster')}`);
        const kept = contentsOf((written as Binding).spec);
        if (!sameContents(contents, kept)) {
          const dropped = caches.schemas.binding ? [] : droppedFields(contents, kept);
          const isNew = dropped.some((field) => !this.pruned.has(field));
          for (const field of dropped) this.pruned.add(field);
          if (isNew) return;
          this.task.backOff(`The server changed Binding ${name} as it stored it. Look for a mutating webhook.`);
        } else if (size > COSTLY_ENTRIES) {
          // Decisions that came during the write are likely to go on, and the server's time is better spent on the works.
          const isStreaming = caches.delivers && extent === 'complete' && this.decidedAt !== undefined;
          this.task.pause(Math.max((performance.now() - startedAt) / 2, isStreaming ? STREAMING_PAUSE_MS : 0));
        }
      },
      () => {
        this.markDirty();
        this.removals.revoke(name);
      },
    );
  }
}
