import { DeliverySet, MOST_SET_BYTES, type Delivery } from '../../model/delivery-set.js';
import { sum } from '../../util/collections.js';
import { digest } from '../../util/text.js';
import { NO_HOLD, type HoldRecord, type StoredHold } from './hold-record.js';

const MOST_OBJECTS = 50;
const MOST_HOLDS = 20;
const MOST_SPENT = 40;

export interface Unwanted extends Delivery {
  /** The UID of the work or Binding that records it. */
  readonly holder: string;
}

/** What one replica's caches say of everything that is delivered. */
export interface DeliveryCount {
  readonly by: readonly string[];
  readonly mailboxes: string;
  readonly total: number;
  readonly unwanted: readonly Unwanted[];
  readonly undecided: readonly Delivery[];
  /** Released deliveries that are selected again, so that their release must not serve a later loss. */
  readonly wantedAgain: readonly Delivery[];
}

export interface ReviewOptions {
  /** True after a start or a relist. Changes that were watched start no hold. */
  readonly counting: boolean;
  /** A cause for which anything unwanted is held, however little it is. */
  readonly cause?: string | undefined;
  readonly released: readonly string[];
}

interface HoldDecision {
  readonly record: HoldRecord;
  /** Holds until the undecided deliveries are decided. It is not stored, since a new replica finds the same. */
  readonly provisional?: StoredHold;
}

/** The record that should be stored next. */
export function decideHold(stored: HoldRecord, count: DeliveryCount, options: ReviewOptions): HoldDecision {
  const { counting, cause, released } = options;
  let record = stored;
  const fresh = counting ? unlisted(record, count) : [];
  if (fresh.length > 0) {
    const hold = holdFor(record, count, fresh, cause ?? 'relist');
    const certain = record.holds.length > 0 || cause !== undefined || isMass(fresh, count.total);
    const possible = isMass([...fresh, ...count.undecided], count.total);
    if (certain || (possible && released.includes(hold.token))) record = withHold(record, hold);
    else if (possible) return { record, provisional: hold };
  }
  return { record: withoutStaleReleases(withReleases(record, count, released), count) };
}

export function withoutHolds(record: HoldRecord, ended: readonly StoredHold[]): HoldRecord {
  if (ended.length === 0) return record;
  const holds = record.holds.filter((hold) => !ended.includes(hold));
  return { ...record, holds, spent: [...record.spent, ...ended.map(({ token }) => token)].slice(-MOST_SPENT) };
}

/** Adds the holds that the record lacks, unless it says that they have ended. */
export function withKnownHolds(record: HoldRecord, known: readonly StoredHold[]): HoldRecord {
  const tokens = [...record.spent, ...record.holds.map(({ token }) => token)];
  const missing = known.filter(({ token }) => !tokens.includes(token));
  if (missing.length === 0) return record;
  // A token releases every earlier hold too, so they must not come before one that was given without them.
  const place = record.holds.findLastIndex((hold) => known.some(({ token }) => token === hold.token)) + 1;
  return { ...record, holds: record.holds.toSpliced(place, 0, ...missing) };
}

function isMass(deliveries: readonly Delivery[], total: number): boolean {
  return objectsIn(deliveries) > MOST_OBJECTS && deliveries.length * 2 > total;
}

function objectsIn(deliveries: readonly Delivery[]): number {
  return new Set(deliveries.map(({ key }) => key)).size;
}

function unlisted({ holds, freed }: HoldRecord, { unwanted }: DeliveryCount): Unwanted[] {
  return unwanted.filter((delivery) => !freed.has(delivery) && !holds.some(({ set }) => set.has(delivery)));
}

/** Every replica derives the same token, and a token that was given for one incident cannot release another. */
function tokenFor({ freed, spent }: HoldRecord, { unwanted }: DeliveryCount): string {
  const lines = unwanted.filter((delivery) => !freed.has(delivery)).map(({ holder, key }) => `${holder} ${key}`);
  let token = digest(lines.sort().join(), 10);
  while (spent.includes(token)) token = digest(token, 10);
  return token;
}

function holdFor(record: HoldRecord, count: DeliveryCount, deliveries: readonly Unwanted[], cause: string): StoredHold {
  const used = sum(record.holds, ({ set }) => set.bytes);
  const set = DeliverySet.of(deliveries, record.holds.length < MOST_HOLDS ? MOST_SET_BYTES - used : 0);
  // What an earlier hold had no room for is in its counts already.
  const counted = (field: 'objects' | 'deliveries', listed: (hold: StoredHold) => number): number =>
    sum(record.holds, (hold) => (hold.partial ? Math.max(0, hold[field] - listed(hold)) : 0));
  return {
    token: tokenFor(record, count),
    cause,
    by: count.by,
    mailboxes: count.mailboxes,
    objects: Math.max(0, objectsIn(deliveries) - counted('objects', (hold) => hold.set.objects)),
    deliveries: Math.max(0, deliveries.length - counted('deliveries', (hold) => hold.set.size)),
    total: count.total,
    set,
    partial: !deliveries.every((delivery) => set.has(delivery)),
  };
}

function withHold(record: HoldRecord, hold: StoredHold): HoldRecord {
  const { holds } = record;
  if (holds.some(({ token }) => token === hold.token)) return record;
  const last = holds.at(-1);
  if (last === undefined || holds.length <= MOST_HOLDS) return { ...record, holds: [...holds, hold] };
  // Past MOST_HOLDS a hold lists no deliveries, so only its counts need to be carried on.
  const merged = { ...hold, objects: last.objects + hold.objects, deliveries: last.deliveries + hold.deliveries };
  return { ...withoutHolds(record, [last]), holds: [...holds.slice(0, -1), merged] };
}

function withReleases(record: HoldRecord, count: DeliveryCount, released: readonly string[]): HoldRecord {
  const index = record.holds.findLastIndex((hold) => released.includes(hold.token) && mayRelease(count, hold));
  const last = record.holds[index];
  if (last === undefined) return record;
  const ended = record.holds.slice(0, index + 1);
  const freed = DeliverySet.union([...ended.map(({ set }) => set), record.freed]);
  const next = { ...withoutHolds(record, ended), freed };
  // The token is a digest of all that was unwanted. If it still matches, nothing has been added, even to a partial set.
  if (next.holds.length > 0 || tokenFor(record, count) === last.token) return next;
  // What has become unwanted since the token was given is held anew, but only once: on a busy hub, ordinary deletions
  // would otherwise prolong the hold for ever.
  if (ended.every(({ cause, partial }) => cause === 'leftOver' && !partial)) return next;
  const rest = unlisted(next, count);
  return rest.length === 0 ? next : withHold(next, holdFor(next, count, rest, 'leftOver'));
}

/** A process with other controllers cannot see what else has become unwanted, so its release would free that too. */
function mayRelease({ by }: DeliveryCount, hold: StoredHold): boolean {
  return by.some((controller) => hold.by.length === 0 || hold.by.includes(controller));
}

/** Forgets released deliveries that no longer need their release, so that it cannot serve a later loss. */
function withoutStaleReleases(record: HoldRecord, { unwanted, undecided, wantedAgain }: DeliveryCount): HoldRecord {
  const { holds, freed } = record;
  if (freed.empty) return record;
  // While a hold remains, a direct member still needs the release after its works have let go.
  const needed = holds.length > 0 || [...unwanted, ...undecided].some((delivery) => freed.has(delivery));
  return { ...record, freed: needed ? freed.without(wantedAgain) : NO_HOLD.freed };
}
