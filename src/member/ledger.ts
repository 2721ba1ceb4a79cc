import { runsOnce } from '../apply/ensure.js';
import type { Wish } from '../apply/goal.js';
import type { Named } from '../apply/object-id.js';
import { compareRevisions } from '../kube/revision.js';
import { obtain } from '../runtime/collections.js';
import type { Assignment, Request } from './assignment.js';
import type { InventoryEntry } from './inventory.js';

export interface Demand {
  readonly work: Assignment;
  readonly request: Request;
}

export interface Merged {
  readonly wish: Wish;
  readonly winner: Assignment;
  /** Some work that wants it has it in its stored inventory, so it may be applied. */
  readonly recorded: boolean;
}

/** What all the works say of one object. */
interface Summary {
  readonly demands: readonly Demand[];
  readonly chosen: Merged | undefined;
  /** The marks of the runs that inventories record. */
  readonly runs: ReadonlySet<string | undefined>;
}

/** One mailbox's works, by object: which want it, and which have it in their inventories. */
export class Ledger {
  readonly works = new Map<string, Assignment>();
  private readonly demands = new Map<string, Map<string, Demand>>();
  private readonly records = new Map<string, Map<string, InventoryEntry>>();
  /** What has run once and is perhaps not stored yet. */
  private readonly had = new Map<string, string>();
  /** What has run once for works that went with their mailbox, until new works have recorded it. */
  private readonly unrecorded = new Map<string, string>();
  /** Each work that shares an object asks about it, so the answer is worked out once for all of them. */
  private readonly summaries = new Map<string, Summary>();

  /** Returns the ids that the change concerns. */
  put(name: string, work: Assignment | undefined): string[] {
    const old = this.works.get(name);
    for (const { id } of old?.requests ?? []) unfile(this.demands, id, name);
    for (const id of old?.inventory.keys() ?? []) unfile(this.records, id, name);
    if (work) this.works.set(name, work);
    else this.works.delete(name);
    for (const request of work && !work.terminating ? work.requests : []) {
      obtain(this.demands, request.id, () => new Map()).set(name, { work, request });
    }
    for (const [id, entry] of work?.inventory ?? []) obtain(this.records, id, () => new Map()).set(name, entry);
    for (const [id, { had }] of work && !work.terminating ? work.inventory : []) if (had) this.unrecorded.delete(id);
    const ids = [old, work].flatMap((each) =>
      each ? [...each.requests.map(({ id }) => id), ...each.inventory.keys()] : [],
    );
    for (const id of ids) if (!this.demands.has(id) && !this.records.has(id)) this.had.delete(id);
    for (const id of ids) this.summaries.delete(id);
    return ids;
  }

  ids(): Set<string> {
    return new Set([...this.demands.keys(), ...this.records.keys()]);
  }

  demandsFor(id: string): readonly Demand[] {
    return this.summaryOf(id).demands;
  }

  /** By the name of the work. */
  recordsOf(id: string): ReadonlyMap<string, InventoryEntry> {
    return this.records.get(id) ?? new Map();
  }

  worksConcerned(id: string): string[] {
    return [...(this.demands.get(id)?.keys() ?? []), ...this.recordsOf(id).keys()];
  }

  /**
   * The newest version of the longest-standing author wins, and `createOnly` is ORed. Undefined if none may be
   * applied.
   */
  merge(id: string): Merged | undefined {
    const { chosen } = this.summaryOf(id);
    if (chosen === undefined) return undefined;
    const { wish } = chosen;
    return { ...chosen, wish: { ...wish, had: runsOnce(wish) && this.hadOf(id, wish) !== undefined } };
  }

  /** The mark of this very hub object, if the member has had it. */
  hadOf(id: string, wish: Wish): string | undefined {
    const mark = markOfRun(wish);
    if (this.unrecorded.get(id) === mark) return mark;
    return this.had.get(id) === mark || this.summaryOf(id).runs.has(mark) ? mark : undefined;
  }

  /** Call before a work's inventory is dropped although its objects are still wanted. */
  rememberRuns(work: Assignment): void {
    for (const [id, { had }] of work.inventory) if (had !== undefined) this.unrecorded.set(id, had);
  }

  noteHad(id: string, wish: Wish): void {
    this.had.set(id, markOfRun(wish));
  }

  /** A live work that wants an object for which `isInside` holds. One of `preferred` if any does. */
  findHost(isInside: (object: Named) => boolean, preferred: Iterable<string>): Assignment | undefined {
    for (const name of [...preferred, ...[...this.works.keys()].sort()]) {
      const work = this.works.get(name);
      if (work && !work.terminating && !work.refused && work.requests.some(({ wish }) => isInside(wish.object)))
        return work;
    }
    return undefined;
  }

  private summaryOf(id: string): Summary {
    const known = this.summaries.get(id);
    if (known) return known;
    const demands = [...(this.demands.get(id)?.values() ?? [])];
    const runs = new Set([...this.recordsOf(id).values()].map(({ had }) => had));
    const summary = { demands, chosen: choose(id, demands), runs };
    if (demands.length + runs.size > 0) this.summaries.set(id, summary);
    return summary;
  }
}

function choose(id: string, demands: readonly Demand[]): Merged | undefined {
  const usable = demands.filter(({ work }) => !work.refused);
  const writing = usable.filter(({ request }) => request.wish.strategy !== 'readOnly');
  const [senior] = (writing.length > 0 ? writing : usable).sort(bySeniority);
  if (senior === undefined) return undefined;
  const peers = writing.filter(({ work }) => work.author === senior.work.author);
  const [winner = senior] = peers.sort((a, b) => compareRevisions(versionOf(b), versionOf(a)) || bySeniority(b, a));
  const strategy = peers.some(({ request }) => request.wish.strategy === 'createOnly')
    ? 'createOnly'
    : winner.request.wish.strategy;
  const wish = { ...winner.request.wish, strategy };
  return {
    wish,
    winner: winner.work,
    recorded: usable.some(({ work }) => work.finalized && work.inventory.has(id)),
  };
}

function markOfRun(wish: Wish): string {
  return wish.source?.uid ?? '-';
}

function versionOf({ request }: Demand): string {
  return request.wish.source?.resourceVersion || '0';
}

function bySeniority({ work: a }: Demand, { work: b }: Demand): number {
  const [left = '', right = ''] = [a.metadata.creationTimestamp, b.metadata.creationTimestamp];
  return (left === right ? a.key < b.key : left < right) ? -1 : 1;
}

function unfile<T>(index: Map<string, Map<string, T>>, id: string, name: string): void {
  const byWork = index.get(id);
  if (byWork?.delete(name) && byWork.size === 0) index.delete(id);
}
