import { APPROVED_REMOVALS, REMOVALS } from '../api/marks.js';
import type { Metadata } from '../api/object.js';
import { obtain, sum } from '../util/collections.js';
import { isRecord, parseOrUndefined } from '../util/json.js';
import { DeliverySet, type Delivery } from './delivery-set.js';
import type { RemovalLimit } from './policy/options.js';

/** Removals this close together count as one change, so that `kubectl delete --all` cannot slip through one by one. */
export const WINDOW_MS = 600_000;
// Removals within one such step share an entry of `spent`, which bounds its length.
const STEP_MS = 10_000;

/** What a policy with a limit has removed and may remove. It is stored on the policy before anything goes. */
export interface RemovalRecord {
  readonly granted: DeliverySet;
  /** When removals were granted, in ms since 1970, and how many. */
  readonly spent: readonly (readonly [time: number, removals: number])[];
  /** The limit was exceeded. This is stored so that the hold does not end when the window passes. */
  readonly held: boolean;
  /** An approval left out the removals that are still held, so they stay held however few they are. */
  readonly reviewed: boolean;
  /**
   * What a percentage is taken of: the deliveries from before anything was unwanted, less the removals granted since.
   * It is stored so that an edit which also adds objects cannot raise the limit.
   */
  readonly base: number | undefined;
}

interface Stored {
  readonly record: RemovalRecord;
  readonly approved: DeliverySet;
}

const parsed = new WeakMap<Metadata, Stored>();

export function storedIn(metadata: Metadata): Stored {
  return obtain(parsed, metadata, () => ({
    record: parseRecord(metadata.annotations?.[REMOVALS]),
    approved: new DeliverySet(parseOrUndefined(metadata.annotations?.[APPROVED_REMOVALS])),
  }));
}

function parseRecord(text: string | undefined): RemovalRecord {
  const record = parseOrUndefined(text);
  const { granted, spent, held, reviewed, base } = isRecord(record) ? record : {};
  const isPair = (entry: unknown): entry is [number, number] =>
    Array.isArray(entry) && entry.length === 2 && entry.every(Number.isInteger);
  return {
    granted: new DeliverySet(granted),
    spent: Array.isArray(spent) ? spent.filter(isPair) : [],
    held: held === true,
    reviewed: reviewed === true,
    base: Number.isInteger(base) ? (base as number) : undefined,
  };
}

export function recordText({ granted, spent, held, reviewed, base }: RemovalRecord): string | undefined {
  const text = JSON.stringify({
    granted: granted.empty ? undefined : granted,
    spent: spent.length > 0 ? spent : undefined,
    held: held || undefined,
    reviewed: reviewed || undefined,
    base,
  });
  return text === '{}' ? undefined : text;
}

export function isRemovalPermitted(policy: Metadata | undefined, delivery: Delivery): boolean {
  const stored = policy && storedIn(policy);
  return stored !== undefined && (stored.record.granted.has(delivery) || stored.approved.has(delivery));
}

export interface DeliveryTotals {
  /** Everything that the policy has delivered and not yet removed. */
  readonly total: number;
  /** Those of them that nothing selects. */
  readonly unwanted: readonly Delivery[];
}

export interface LimitDecision {
  readonly record: RemovalRecord;
  readonly approved: DeliverySet;
  /** Unwanted, and neither granted nor approved so far. */
  readonly waiting: readonly Delivery[];
  readonly recent: number;
  readonly allowed: number;
}

/** What should be stored next. A grant or approval that is not needed is dropped, so that no later removal uses it. */
export function decideLimit(policy: Metadata, limit: RemovalLimit, totals: DeliveryTotals, now: number): LimitDecision {
  const { total, unwanted } = totals;
  const { record, approved } = storedIn(policy);
  const granted = unwanted.filter((delivery) => record.granted.has(delivery));
  const stillApproved = unwanted.filter((delivery) => approved.has(delivery));
  const waiting = unwanted.filter((delivery) => !isRemovalPermitted(policy, delivery));
  const spent = record.spent.filter(([time]) => now - time < WINDOW_MS);
  const recent = sum(spent, ([, removals]) => removals);
  const base = unwanted.length === 0 ? total : Math.min(record.base ?? Infinity, total - granted.length);
  const allowed = limit.percent ? Math.floor(((base + recent) * limit.amount) / 100) : limit.amount;
  const counted = record.held ? sum(record.spent, ([, removals]) => removals) : recent;
  const held = waiting.length > 0 && (record.reviewed || counted + waiting.length > allowed);
  const next = DeliverySet.of(held ? granted : [...granted, ...waiting]);
  const added = held ? 0 : waiting.filter((delivery) => next.has(delivery)).length;
  // Old entries are dropped only along with another change, so that the passing of time causes no write.
  const kept = added > 0 || (held && !record.held) ? spent : record.spent;
  const nextRecord = {
    granted: next,
    spent: added > 0 ? withSpent(kept, added, now) : kept,
    held,
    reviewed: held && record.reviewed,
    base: limit.percent ? Math.max(0, base - added) : undefined,
  };
  return { record: nextRecord, approved: DeliverySet.of(stillApproved), waiting, recent: counted, allowed };
}

/** The annotations that release these deliveries. Somebody has looked at them, so the count starts again. */
export function approving(policy: Metadata, approved: DeliverySet): Record<string, string | null> {
  const record = recordText({ ...storedIn(policy).record, spent: [], reviewed: true });
  return { [APPROVED_REMOVALS]: JSON.stringify(approved), [REMOVALS]: record ?? null };
}

function withSpent(spent: RemovalRecord['spent'], removals: number, now: number): RemovalRecord['spent'] {
  const time = Math.ceil(now / STEP_MS) * STEP_MS;
  const last = spent.at(-1);
  return last?.[0] === time ? [...spent.slice(0, -1), [time, last[1] + removals]] : [...spent, [time, removals]];
}
