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

/** One mailbox's works, by object: which want it, and which have it in their inventories. */
export class Ledger {
  readonly works = new Map<string, Assignment>();
  private readonly demands = new Map<string, Map<string, Demand>>();
  private readonly records = new Map<string, Map<string, InventoryEntry>>();
  /** What has run once and is perhaps not stored yet. */
  private readonly had = new Map<string, string>();
  /** What has run once for works that went with their mailbox, until new works have recorded it. */
  private readonly unrecorded = new Map<string, string>();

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
    return ids;
  }

  ids(): Set<string> {
    return new Set([...this.demands.keys(), ...this.records.keys()]);
  }

  demandsFor(id: string): Demand[] {
    return [...(this.demands.get(id)?.values() ?? [])];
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
    const usable = this.demandsFor(id).filter(({ work }) => !work.refused);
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
      wish: { ...wish, had: runsOnce(wish) && this.hadOf(id, wish) !== undefined },
      winner: winner.work,
      recorded: usable.some(({ work }) => work.finalized && work.inventory.has(id)),
    };
  }

  /** The mark of this very hub object, if the member has had it. */
  hadOf(id: string, wish: Wish): string | undefined {
    const mark = markOfRun(wish);
    if (this.unrecorded.get(id) === mark) return mark;
    return this.had.get(id) === mark || [...this.recordsOf(id).values()].some(({ had }) => had === mark)
      ? mark
      : undefined;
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
}

function markOfRun(wish: Wish): string {
  return wish.source?.uid ?? '-';
}

function versionOf({ request }: Demand): string {
  return request.wish.source?.resourceVersion || '0';
}

function bySeniority({ work: a }: Demand, { work: b }: Demand): number {
  const [left, right] = [a, b].map(({ metadata }) => `${metadata.creationTimestamp} ${metadata.name}`);
  return (left ?? '') < (right ?? '') ? -1 : 1;
}

function unfile<T>(index: Map<string, Map<string, T>>, id: string, name: string): void {
  const byWork = index.get(id);
  if (byWork?.delete(name) && byWork.size === 0) index.delete(id);
}
