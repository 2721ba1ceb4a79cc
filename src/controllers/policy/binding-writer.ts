import { isDeepStrictEqual } from 'node:util';
import { apiVersionOf } from '../../api/identity.js';
import { BINDING_FINALIZER, REMOVING } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { Binding, Modulation } from '../../api/policy.js';
import { BINDINGS } from '../../api/well-known.js';
import type { Cached } from '../../cache/cache.js';
import { writeThrough } from '../../cache/write-through.js';
import type { Workplace } from '../../hub/workplace.js';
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
import type { Verdict } from '../../model/policy/verdict.js';
import { wakeKey } from '../../model/wake-keys.js';
import { markOf } from '../../model/work/names.js';
import { stampedMetadata, stampOf } from '../../model/work/stamp.js';
import { Requeue } from '../../runtime/requeue.js';
import type { Task } from '../../runtime/task.js';
import {
  deferCrossings,
  deliveriesLeavingWith,
  planBinding,
  removeFrom,
  type Plan,
} from '../../stages/select/binding-plan.js';
import type { Selection } from '../../stages/select/selection.js';
import { obtain } from '../../util/collections.js';
import { count } from '../../util/text.js';
import { CacheFreshness } from '../../verify/cache-freshness.js';
import { RemovalVerifier, type RemovalVerdict } from '../../verify/removal-verifier.js';
import { BindingApprovals } from './binding-approvals.js';
import type { PolicyGate } from './policy-gate.js';

type StoredBinding = Binding & Cached;
/** How much of the selection a write holds. A fallback is what is left to write when the whole is too large. */
type Extent = 'complete' | 'partial' | 'fallback';

const STATUS_ONLY_DELAY_MS = 2_000;
const TOO_LARGE_RETRY_MS = 60_000;
// Past this many entries a write takes the server long enough to hold up the works, which matter more.
const COSTLY_ENTRIES = 100;
const HEAD_START_PER_ENTRY_MS = 0.03;
// Keeps the mark well inside what annotations may hold; the rest leave in later rounds.
const MAX_MARKS = 4_000;
const EMPTY: Contents = contentsOf(undefined);
const REMOVAL_VERDICTS: Record<Verdict, RemovalVerdict> = {
  no: 'go',
  yes: 'stay',
  broken: 'stay',
  unknown: 'undecided',
};

/** Keeps a policy's Binding equal to its selection. */
export class BindingWriter {
  /** The last decision that is wholly in the Binding. */
  settledSerial = 0;
  /** It has something to remove, and removals are held. */
  holding = false;
  private due = true;
  /** When the oldest decision came that no write has taken up yet. */
  private decidedAt: number | undefined;
  private statusOnly: 'none' | 'waiting' | 'due' = 'none';
  private headStart: 'owed' | 'given' = 'owed';
  private tooLarge: { entries: number; retry: boolean } | undefined;
  /** What a Binding that was deleted by hand held, so that entries which cannot be judged come back too. */
  private lastStored: StoredBinding | undefined;
  /** Entry fields that the server was seen to drop, for when its CRD may not be read. */
  private readonly pruned = new Set<string>();
  private readonly freshness: CacheFreshness;
  private readonly approvals: BindingApprovals;
  private readonly removals: RemovalVerifier;
  private readonly requeue: Requeue;

  constructor(
    private readonly at: Workplace,
    private readonly selection: Selection,
    /** Shared with the other writes to the Binding. */
    private readonly task: Task,
    private readonly policyGates: readonly PolicyGate[],
  ) {
    this.freshness = new CacheFreshness(at);
    this.approvals = new BindingApprovals(at, () => this.touch());
    this.removals = new RemovalVerifier(at);
    this.requeue = new Requeue(at.io, () => this.touch());
  }

  problems(): string[] {
    const errors = [this.approvals.error, this.removals.error, this.due ? this.freshness.error : undefined];
    const tooLarge =
      this.tooLarge &&
      `Binding ${this.at.name} ${TOO_LARGE_TO_STORE}, so it is out of date. ` +
        `${this.at.hub.transports ? 'Delivery goes on without it. ' : ''}Split the policy to have it recorded.`;
    return [tooLarge, ...errors].filter((problem) => problem !== undefined);
  }

  touch(): void {
    this.due = true;
  }

  decided(): void {
    this.decidedAt ??= performance.now();
    this.touch();
  }

  policyChanged(): void {
    if (this.tooLarge) this.tooLarge.retry = true;
    this.approvals.revoke();
    this.touch();
  }

  bindingChanged(before: Metadata | undefined, after: Metadata | undefined): void {
    this.touch();
    if (!this.freshness.isForeign(before, after)) return;
    this.freshness.invalidate();
    this.approvals.revoke();
    this.removals.revokeAll();
  }

  reconcile(stored: StoredBinding | undefined): void {
    if (this.due && this.task.free && !this.selection.resetting && !this.givesHeadStart()) this.update(stored);
    this.removals.reconcile();
  }

  private givesHeadStart(): boolean {
    const { size } = this.selection.entries;
    if (this.headStart === 'given' || size <= COSTLY_ENTRIES || !this.at.hub.transports) return false;
    this.headStart = 'given';
    this.task.pause(size * HEAD_START_PER_ENTRY_MS);
    return true;
  }

  private update(stored: StoredBinding | undefined): void {
    const { policy, serial } = this.selection;
    if (stored && !this.freshness.mayOverwrite(stampOf(stored.metadata), policy)) return;
    this.due = false;
    this.headStart = 'owed';
    const isOfThisPolicy = this.lastStored && owningPolicy(this.lastStored.metadata)?.uid === policy.uid;
    this.lastStored = stored ?? (isOfThisPolicy ? this.lastStored : undefined);
    const had = contentsOf(this.lastStored?.spec);
    const plan = this.plan(had);
    this.approvals.ask(policy, plan.unconfirmed);
    const mark = this.takeRemovals(plan, stored);
    if (!this.at.hub.transports && !this.holding) deferCrossings(plan, had);
    const unconfirmed = plan.unconfirmed.entries.length + plan.unconfirmed.destinations.length;
    const complete = unconfirmed === 0 && (plan.leaving.length === 0 || this.holding);
    const urgent = plan.change === 'content' || !this.isInOrder(stored, mark);
    if (!urgent) this.tooLarge = undefined;
    // A Binding that cannot take its additions can still shed what has left, until the rest fits.
    const blocked = this.tooLarge && !this.tooLarge.retry && plan.entries.size >= this.tooLarge.entries;
    if (blocked) {
      const shed = stored ? within(had, plan) : EMPTY;
      if (this.isInOrder(stored, mark) && sameContents(shed, had)) this.settledSerial = serial;
      else this.write(stored, shed, mark, 'fallback');
    } else if (urgent || (plan.change === 'status' && this.statusOnly === 'due')) {
      this.write(stored, plan, mark, complete ? 'complete' : 'partial');
    } else {
      if (plan.change === 'status') this.scheduleStatusOnly();
      if (complete) this.settledSerial = serial;
      if (complete) this.decidedAt = undefined;
    }
  }

  private plan(stored: Contents): Plan {
    const { policy, entries, destinations } = this.selection;
    const schema = this.at.hub.schemas.binding;
    const storable = new Map<Modulation, Modulation>();
    const keeps = ([field]: [string, unknown]): boolean =>
      schema?.keeps(`spec.workload.clusterScope.${field}`) ?? !this.pruned.has(field);
    // Nobody's write can be newer than the first record of a new policy, and no delivery goes by it.
    const first = this.at.hub.transports && !this.lastStored && !this.at.hub.policies.items.get(policy.name)?.status;
    return planBinding({
      stored,
      policy,
      entries,
      destinations,
      facts: this.at.hub,
      storable: (all) => obtain(storable, all, () => Object.fromEntries(Object.entries(all).filter(keeps))),
      mayWriteEntry: (entry, version) =>
        first || this.freshness.covers(entry, version) || this.approvals.has(entry.object),
      mayAddDestination: (cluster, asOf) => first || this.freshness.isFresh(asOf) || this.approvals.has(cluster),
    });
  }

  /** Takes out of the plan what is cleared to go, and returns the mark for what is not yet. */
  private takeRemovals(plan: Plan, stored: StoredBinding | undefined): string | undefined {
    const { gates, name } = this.at;
    const { guards } = this.selection.policy;
    const hold = plan.leaving.length > 0 ? gates.holdDeletion({}) : undefined;
    const freed = plan.leaving.filter((item) => !hold || this.isFreed(plan, item.key));
    const leaving = freed.length > 0 && this.policyGates.every((gate) => gate.permits()) ? freed : [];
    const paused = hold?.state === 'paused' || this.policyGates.some((gate) => gate.reason !== undefined);
    this.holding = plan.leaving.length > leaving.length && paused;
    const kept = [...plan.undecided, ...(plan.leaving.length > leaving.length ? plan.leaving : [])];
    const keys = kept.flatMap((item) => item.wakeOn());
    if (kept.length > 0) this.requeue.on([...keys, ...(hold?.wakeOn ?? []), wakeKey.policy(name)], plan.entries.size);
    else this.requeue.cancel();
    const marks = new Set(stored?.metadata.annotations?.[REMOVING]?.split(','));
    const steps = this.removals.review(
      name,
      leaving.map((item) => ({ ...item, marked: marks.has(markOf(item.key)) })),
      (facts, { judge }) => {
        const policy = facts.policy(name);
        if (policy === 'unknown' || !isDeepStrictEqual(policy.guards, guards)) return 'undecided';
        return REMOVAL_VERDICTS[judge(policy, facts)];
      },
      () => this.touch(),
    );
    const marking: string[] = [];
    for (const [key, step] of steps) {
      if (step === 'remove') removeFrom(plan, key);
      if (step === 'mark' && marking.length < MAX_MARKS) marking.push(markOf(key));
    }
    return marking.sort().join(',') || undefined;
  }

  /** Whether a release has freed it, while other removals stay held. */
  private isFreed(plan: Plan, key: string): boolean {
    const deliveries = deliveriesLeavingWith(plan, key);
    return deliveries.length > 0 && deliveries.every((delivery) => !this.at.gates.holdDeletion({ delivery }));
  }

  private isInOrder(stored: StoredBinding | undefined, mark: string | undefined): boolean {
    if (stored === undefined) return false;
    const { metadata } = stored;
    const owner = owningPolicy(metadata);
    return (
      owner?.uid === this.selection.policy.uid &&
      owner.controller === true &&
      metadata.annotations?.[REMOVING] === mark &&
      (!this.at.hub.transports || (metadata.finalizers?.includes(BINDING_FINALIZER) ?? false))
    );
  }

  private scheduleStatusOnly(): void {
    if (this.statusOnly !== 'none') return;
    this.statusOnly = 'waiting';
    this.at.io.after(STATUS_ONLY_DELAY_MS, () => {
      this.statusOnly = 'due';
      this.touch();
    });
  }

  private write(stored: StoredBinding | undefined, contents: Contents, mark: string | undefined, extent: Extent): void {
    const { hub, io, name } = this.at;
    const { policy, serial } = this.selection;
    const base = stored?.metadata;
    const others = base?.ownerReferences?.filter((owner) => !isPolicyReference(owner) && !owner.controller) ?? [];
    const metadata = {
      ...stampedMetadata(base, this.freshness.stamp(policy, undefined), { [REMOVING]: mark }),
      name,
      ownerReferences: [ownerReferenceTo(policy), ...others],
      finalizers: [...new Set([...(base?.finalizers ?? []), ...(hub.transports ? [BINDING_FINALIZER] : [])])],
    };
    const body = JSON.stringify({
      apiVersion: apiVersionOf(BINDINGS),
      kind: BINDINGS.kind,
      metadata,
      spec: specOf(contents),
    });
    const sent = stored ? hub.wds.replace(BINDINGS, { name }, body) : hub.wds.create(BINDINGS, undefined, body);
    const { size } = contents.entries;
    const startedAt = performance.now();
    const decidedAt = extent === 'complete' ? this.decidedAt : undefined;
    if (extent !== 'partial') this.decidedAt = undefined;
    if (this.statusOnly === 'due') this.statusOnly = 'none';
    const refusedForSize = (error: unknown): undefined => {
      if (!isTooLarge(error) || extent === 'fallback') throw error;
    };
    this.task.run(
      writeThrough(hub.bindings, { name }, stored, sent).catch(refusedForSize),
      (written) => {
        this.touch();
        if (written === undefined) return this.noteTooLarge(size);
        if (extent !== 'fallback') this.tooLarge = undefined;
        if (extent === 'complete') this.settledSerial = serial;
        if (decidedAt !== undefined) hub.telemetry.took('resolve', decidedAt);
        io.note(`Wrote the Binding: ${count(size, 'object')} for ${count(contents.destinations.size, 'cluster')}`);
        const kept = contentsOf((written as Binding).spec);
        if (!sameContents(contents, kept)) {
          const dropped = hub.schemas.binding ? [] : droppedFields(contents, kept);
          const isNews = dropped.some((field) => !this.pruned.has(field));
          for (const field of dropped) this.pruned.add(field);
          if (isNews) return;
          this.task.backOff(`The server changed Binding ${name} as it stored it. Look for a mutating webhook.`);
        } else if (size > COSTLY_ENTRIES) {
          this.task.pause((performance.now() - startedAt) / 2);
        }
      },
      () => {
        this.touch();
        this.removals.revoke(name);
      },
    );
  }

  private noteTooLarge(entries: number): void {
    const tooLarge = { entries, retry: false };
    this.tooLarge = tooLarge;
    this.at.io.after(TOO_LARGE_RETRY_MS, () => {
      tooLarge.retry = true;
      this.touch();
    });
  }
}

/** What was stored, less what the plan has dropped. */
function within(stored: Contents, plan: Plan): Contents {
  return {
    entries: new Map([...stored.entries].filter(([key]) => plan.entries.has(key))),
    destinations: new Set([...stored.destinations].filter((cluster) => plan.destinations.has(cluster))),
  };
}
