import { describe, refOfKey } from '../../api/identity.js';
import { APPROVED_REMOVALS, MAX_REMOVALS, ON_DELETE, REMOVALS, SUSPEND } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { CacheReader } from '../../cache/caches.js';
import { deliveriesOf, type Recorded } from '../../cache/deliveries.js';
import { isLoading } from '../../cache/policy-caches.js';
import type { PolicyGate, PolicyHandle } from '../../controllers/policy/policy-gate.js';
import type { Delivery } from '../../model/delivery-set.js';
import type { FleetFacts } from '../../model/facts.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { guardsOf, type RemovalLimit } from '../../model/policy/options.js';
import {
  decideLimit,
  isRemovalPermitted,
  recordText,
  storedIn,
  WINDOW_MS,
  type DeliveryTotals,
  type LimitDecision,
} from '../../model/removal-record.js';
import { goesTo } from '../../model/resolution.js';
import { isWithdrawn } from '../../model/rollout/state.js';
import { deliveryKeys, type WakeKey } from '../../model/wake-keys.js';
import { COUNTS_AS_REMOVAL } from '../../model/work/agent-status.js';
import { Debounce } from '../../runtime/debounce.js';
import { Requeue } from '../../runtime/requeue.js';
import { wantedBy } from '../../stages/pack/release.js';
import { count, someOf } from '../../util/text.js';
import type { GuardCaches } from './counting.js';

// A burst is counted whole: nothing goes until no more has come for this long, or for the longest wait.
const QUIET_MS = 400;
const LONGEST_WAIT_MS = 10_000;
const COUNT_AFTER_MS = 20;
// After a count the limiter pauses this many times as long as it took, which bounds its share of the CPU.
const PAUSE_PER_COUNT = 20;

/** Only the binding controller counts. A transport that runs apart from it gets a Binding that is limited already. */
export function limitIn({ desiredSource }: GuardCaches, { guards }: CompiledPolicy): RemovalLimit | undefined {
  return desiredSource.writesBindings ? guards.limit : undefined;
}

/** Lets a policy's removals go as far as its `max-removals` allows, and holds them past that. */
export class RemovalLimiter implements PolicyGate {
  reason: string | undefined;
  private waiting: { removals: number; since: number; changedAt: number } | undefined;
  private countIsDue = true;
  private changedSinceCount = true;
  private pauseMs = COUNT_AFTER_MS;
  private readonly requeue: Requeue;
  private readonly countTimer: Debounce;

  constructor(
    private readonly actor: PolicyHandle,
    private readonly caches: GuardCaches,
  ) {
    this.countTimer = new Debounce(actor.io, () => (this.countIsDue = true));
    this.requeue = new Requeue(actor.io, () => this.invalidate());
    actor.io.watch(replacementsKey(actor.name), () => this.invalidate());
  }

  private get stored(): Metadata | undefined {
    return this.caches.policies.items.get(this.actor.name)?.metadata;
  }

  private get limit(): RemovalLimit | undefined {
    return limitIn(this.caches, this.actor.selection.policy);
  }

  private get lacksWorks(): boolean {
    return this.caches.delivers && !this.caches.works.knows(this.actor.name);
  }

  get decided(): boolean {
    const nothingWaits = !this.changedSinceCount && this.waiting === undefined;
    return this.limit === undefined || nothingWaits || this.reason !== undefined;
  }

  /** Whether everything that is unwanted just now has been granted or approved. */
  permits(): boolean {
    if (this.limit === undefined) return true;
    if (this.reason !== undefined || this.lacksWorks) return false;
    return this.totals().unwanted.every((delivery) => isRemovalPermitted(this.stored, delivery));
  }

  invalidate(): void {
    this.changedSinceCount = true;
    if (this.countIsDue || this.countTimer.pending) return;
    if (this.limit) this.countTimer.schedule(this.pauseMs);
    else this.countIsDue = true;
  }

  reconcile(): void {
    const { caches } = this;
    const { selection } = this.actor;
    const { limit, stored: policy } = this;
    const { suspended, orphans } = selection.policy.guards;
    if (!this.countIsDue || !this.actor.canAnnotate()) return;
    if (limit === undefined || policy === undefined || suspended || (orphans && selection.policy.source === 'none')) {
      if (policy && caches.desiredSource.writesBindings && limit === undefined)
        this.store(policy, undefined, undefined);
      return this.conclude(undefined, undefined);
    }
    if (selection.busy || isLoading(caches, selection.policy) || this.lacksWorks) return;
    const now = performance.now();
    const totals = this.totals();
    const decision = decideLimit(policy, limit, totals, Date.now());
    const { record, approved, waiting } = decision;
    this.pauseMs = Math.max(COUNT_AFTER_MS, (performance.now() - now) * PAUSE_PER_COUNT);
    const same = this.waiting?.removals === waiting.length ? this.waiting : undefined;
    const burst = same ?? { removals: waiting.length, since: this.waiting?.since ?? now, changedAt: now };
    const replaces = record.held && replacementsOf(caches, this.actor.name).length > 0;
    const reason = record.held ? holdMessage(policy, decision, replaces) : undefined;
    this.conclude(waiting.length > 0 ? burst : undefined, reason);
    if (totals.wakeOn.length > 0) this.requeue.on(totals.wakeOn, totals.total);
    const quietInMs = Math.min(burst.changedAt + QUIET_MS, burst.since + LONGEST_WAIT_MS) - now;
    const approvedText = approved.empty ? undefined : JSON.stringify(approved);
    if (waiting.length === 0 || record.held || quietInMs <= 0) {
      return this.store(policy, recordText(record), approvedText);
    }
    const stored = storedIn(policy).record;
    if (!limit.percent || stored.base !== undefined) return this.countTimer.schedule(quietInMs);
    // The edit that set a percentage may also add objects. Store the base first, or they would raise the limit.
    this.store(policy, recordText({ ...stored, base: totals.total }), approvedText);
  }

  private totals(): ReturnType<typeof totalsOf> {
    const { caches } = this;
    const { name } = this.actor;
    const { policy, entries, destinations } = this.actor.selection;
    const isSelected = ({ key, cluster }: Delivery): boolean =>
      destinations.has(cluster) && goesTo(entries.get(key), cluster) && !isWithdrawn(caches, policy, key, cluster);
    const totals = totalsOf(caches, deliveriesOf(caches, name), isSelected);
    return { ...totals, unwanted: [...totals.unwanted, ...replacementsOf(caches, name).filter(isSelected)] };
  }

  private conclude(waiting: RemovalLimiter['waiting'], reason: string | undefined): void {
    const changed = reason !== this.reason || (waiting === undefined) !== (this.waiting === undefined);
    Object.assign(this, { waiting, reason, changedSinceCount: false, countIsDue: false });
    if (changed) this.actor.changed();
  }

  private store({ annotations }: Metadata, record: string | undefined, approved: string | undefined): void {
    if (annotations?.[REMOVALS] === record && annotations?.[APPROVED_REMOVALS] === approved) return;
    this.actor.annotate({ [REMOVALS]: record ?? null, [APPROVED_REMOVALS]: approved ?? null });
    // Whether the write succeeds or fails, the next count must start from what is stored.
    this.countIsDue = true;
  }
}

function holdMessage(policy: Metadata, { waiting, recent, allowed, record }: LimitDecision, replaces: boolean): string {
  const objects = [...new Set(waiting.map(({ key }) => key))].sort().map((key) => describe(refOfKey(key)));
  const clusters = [...new Set(waiting.map(({ cluster }) => cluster))].sort();
  const earlier = recent > 0 ? `, after ${recent} in the ${WINDOW_MS / 60_000} minutes before,` : '';
  const limit = `the limit of ${allowed} (${MAX_REMOVALS}: ${policy.annotations?.[MAX_REMOVALS]?.slice(0, 20)})`;
  const cause = record.reviewed ? ' came too late for the last approval' : `${earlier} would pass ${limit}`;
  const toKeep = policy.deletionTimestamp ? `Annotate ${ON_DELETE}=orphan to keep them` : 'Select them again';
  return (
    `${count(waiting.length, 'removal')}${cause}, so ${someOf(objects)} stay on ${someOf(clusters)}. ` +
    (replaces ? 'An object that must be deleted and made anew counts as a removal. ' : '') +
    `${toKeep}, or review and release them with: bindery approve ${policy.name}`
  );
}

/** Counts the deliveries and finds the unwanted ones. `isSelected` skips those that are known to be wanted. */
export function totalsOf(
  facts: FleetFacts,
  deliveries: Iterable<Recorded>,
  isSelected: (delivery: Delivery) => boolean = () => false,
): DeliveryTotals & { wakeOn: WakeKey[] } {
  const unwanted = new Map<string, Delivery>();
  const wakeOn: WakeKey[] = [];
  let total = 0;
  for (const { binding, ref, cluster } of deliveries) {
    const delivery = { key: ref.key, cluster };
    total += 1;
    if (isSelected(delivery)) continue;
    // This includes one that another policy is to take over, since that policy may yet drop it too.
    wakeOn.push(...deliveryKeys(ref, cluster));
    const names = wantedBy(facts, binding, ref, cluster);
    if (names !== 'undecided' && names.length === 0) unwanted.set(`${cluster}/${ref.key}`, delivery);
  }
  return { total, unwanted: [...unwanted.values()], wakeOn };
}

/** Why these policies do not let a member delete one of their objects in order to create it anew. */
export function reasonToHoldReplacement(
  policies: readonly ({ metadata: Metadata } | undefined)[],
  delivery: Delivery,
): string | undefined {
  for (const policy of policies.flatMap((each) => each?.metadata ?? [])) {
    const { suspended, limit } = guardsOf(policy);
    if (suspended) return `Policy ${policy.name} is suspended; take ${SUSPEND} off to resume it.`;
    if (limit === undefined || isRemovalPermitted(policy, delivery)) continue;
    return `${COUNTS_AS_REMOVAL} of policy ${policy.name}. Past that limit it needs: bindery approve ${policy.name}`;
  }
  return undefined;
}

export function replacementsOf({ works }: CacheReader<'works'>, binding: string): Delivery[] {
  return [...works.clustersOf(binding)].flatMap((cluster) =>
    works.inMailbox(binding, cluster).flatMap(({ replacing }) => replacing.map((key) => ({ key, cluster }))),
  );
}

/** Announced when a work of this policy has, or had, a replacement that waits for its limit. */
export function replacementsKey(policy: string): WakeKey {
  return `replacements of ${policy}`;
}
