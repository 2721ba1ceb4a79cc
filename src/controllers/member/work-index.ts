import type { DesiredObject, DesiredOptions } from '../../apply/action.js';
import { runsOnce } from '../../apply/runs-once.js';
import { compareRevisions } from '../../kube/revision.js';
import type { Named } from '../../model/object-id.js';
import type { InventoryEntry } from '../../model/work/inventory.js';
import { obtain } from '../../util/collections.js';
import type { MemberWork, Request } from './member-work.js';

export interface Demand {
  readonly work: MemberWork;
  readonly request: Request;
}

export interface Merged {
  readonly wish: DesiredObject;
  readonly winner: MemberWork;
  /** Some work that wants it has it in its stored inventory, so it may be applied. */
  readonly recorded: boolean;
}

/** What all the works say of one object. */
interface Summary {
  readonly demands: readonly Demand[];
  readonly chosen: Merged | undefined;
  /** The runs that inventories record. */
  readonly runs: readonly Run[];
  readonly hasOneAuthor: boolean;
}

/** That the member has had a hub object which runs once. */
type Run = Pick<InventoryEntry, 'ranForUid' | 'hub'>;

/** One mailbox's works, by object: which want it, and which have it in their inventories. */
export class WorkIndex {
  readonly works = new Map<string, MemberWork>();
  private readonly demands = new Map<string, Map<string, Demand>>();
  private readonly records = new Map<string, Map<string, InventoryEntry>>();
  /** What has run once and is perhaps not stored yet. */
  private readonly ranForUid = new Map<string, string>();
  /** What has run once for works that went with their mailbox, until new works have recorded it. */
  private readonly unrecorded = new Map<string, Run>();
  /** Each work that shares an object asks about it, so the answer is worked out once for all of them. */
  private readonly summaries = new Map<string, Summary>();

  constructor(private readonly isAdopting: boolean) {}

  /** Returns the ids that the change concerns. */
  put(name: string, work: MemberWork | undefined): string[] {
    const old = this.works.get(name);
    for (const { id } of old?.requests ?? []) unfile(this.demands, id, name);
    for (const id of old?.inventory.keys() ?? []) unfile(this.records, id, name);
    if (work) this.works.set(name, work);
    else this.works.delete(name);
    for (const request of work && !work.terminating ? work.requests : []) {
      obtain(this.demands, request.id, () => new Map()).set(name, { work, request });
    }
    for (const [id, entry] of work?.inventory ?? []) obtain(this.records, id, () => new Map()).set(name, entry);
    for (const [id, { ranForUid }] of work && !work.terminating ? work.inventory : [])
      if (ranForUid) this.unrecorded.delete(id);
    const ids = [old, work].flatMap((each) =>
      each ? [...each.requests.map(({ id }) => id), ...each.inventory.keys()] : [],
    );
    for (const id of ids) if (!this.demands.has(id) && !this.records.has(id)) this.ranForUid.delete(id);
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

  /** The works that have it in their inventories, and no longer want it. */
  worksLettingGo(id: string): string[] {
    const demands = this.demands.get(id);
    return [...this.recordsOf(id).keys()].filter((name) => !demands?.has(name));
  }

  /** Whether the applier's result is all that the works which want it need: they have one author, and it has no runs. */
  hasOneOutcome(id: string): boolean {
    const { hasOneAuthor, runs } = this.summaryOf(id);
    return hasOneAuthor && runs.length === 0 && !this.ranForUid.has(id) && !this.unrecorded.has(id);
  }

  /**
   * The newest version of the longest-standing author wins, and `createOnly` and the options are ORed. Undefined if
   * none may be applied.
   */
  merge(id: string): Merged | undefined {
    const { chosen } = this.summaryOf(id);
    if (chosen === undefined) return undefined;
    const { wish } = chosen;
    return { ...chosen, wish: { ...wish, hasRun: runsOnce(wish) && this.runOf(id, wish) !== undefined } };
  }

  /**
   * The record of this very hub object, if the member has had it. A run that was made for another hub counts, since on
   * a rebuilt hub every object has a new UID. One that names no hub may be such a run if Bindery is adopting.
   */
  runOf(id: string, wish: DesiredObject): Run | undefined {
    const [ranForUid, hub] = [markOfRun(wish), wish.source?.hub];
    const unrecorded = this.unrecorded.get(id);
    const runs = [...this.summaryOf(id).runs, ...(unrecorded ? [unrecorded] : [])];
    const recorded = runs.find((run) => run.ranForUid === ranForUid);
    if (recorded) return recorded;
    const isOfAnotherHub = (run: Run): boolean => (run.hub === undefined ? this.isAdopting : run.hub !== hub);
    const isInherited = hub !== undefined && runs.length > 0 && runs.every(isOfAnotherHub);
    return isInherited || this.ranForUid.get(id) === ranForUid ? { ranForUid, hub } : undefined;
  }

  /** Call before a work's inventory is dropped although its objects are still wanted. */
  rememberRuns(work: MemberWork): void {
    for (const [id, { ranForUid, hub }] of work.inventory)
      if (ranForUid !== undefined) this.unrecorded.set(id, { ranForUid, hub });
  }

  noteRun(id: string, wish: DesiredObject): void {
    this.ranForUid.set(id, markOfRun(wish));
  }

  /** A live work that wants an object for which `isInside` holds. One of `preferred` if any does. */
  findHost(isInside: (object: Named) => boolean, preferred: Iterable<string>): MemberWork | undefined {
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
    const records = this.recordsOf(id);
    const runs = new Map<string, Run>();
    for (const { ranForUid, hub } of records.values())
      if (ranForUid !== undefined) runs.set(ranForUid, { ranForUid, hub });
    const author = demands[0]?.work.author;
    const hasOneAuthor = author !== undefined && demands.every(({ work }) => work.author === author);
    const summary = { demands, chosen: choose(id, demands), runs: [...runs.values()], hasOneAuthor };
    if (demands.length + records.size > 0) this.summaries.set(id, summary);
    return summary;
  }
}

function choose(id: string, demands: readonly Demand[]): Merged | undefined {
  const usable = demands.filter(({ work }) => !work.refused);
  const writing = usable.filter(({ request }) => request.wish.strategy !== 'readOnly');
  const senior = firstBy(writing.length > 0 ? writing : usable, bySeniority);
  if (senior === undefined) return undefined;
  const peers = writing.filter(({ work }) => work.author === senior.work.author);
  const winner = firstBy(peers, (a, b) => compareRevisions(versionOf(b), versionOf(a)) || bySeniority(b, a)) ?? senior;
  const strategy = peers.some(({ request }) => request.wish.strategy === 'createOnly')
    ? 'createOnly'
    : winner.request.wish.strategy;
  const wish = { ...winner.request.wish, strategy, options: mergeOptions(peers) };
  return {
    wish,
    winner: winner.work,
    recorded: usable.some(({ work }) => work.finalized && work.inventory.has(id)),
  };
}

/** Hundreds of works may share an object, and each change of one runs this and `firstBy`, so both make one pass. */
function mergeOptions(demands: readonly Demand[]): DesiredOptions {
  const flags = { strict: false, recreate: false, kept: false };
  const ignoreFields = new Set<string>();
  for (const { request } of demands) {
    const { options } = request.wish;
    if (options === undefined) continue;
    flags.strict ||= options.strict;
    flags.recreate ||= options.recreate;
    flags.kept ||= options.kept;
    for (const paths of options.ignoreFields) ignoreFields.add(paths);
  }
  return { ...flags, ignoreFields: [...ignoreFields].sort() };
}

function firstBy(demands: readonly Demand[], compare: (a: Demand, b: Demand) => number): Demand | undefined {
  return demands.length === 0 ? undefined : demands.reduce((first, next) => (compare(next, first) < 0 ? next : first));
}

function markOfRun(wish: DesiredObject): string {
  return wish.source?.uid ?? '-';
}

function versionOf({ request }: Demand): string {
  return request.wish.source?.resourceVersion || '0';
}

function bySeniority({ work: a }: Demand, { work: b }: Demand): number {
  const left = a.metadata.creationTimestamp ?? '';
  const right = b.metadata.creationTimestamp ?? '';
  return (left === right ? a.key < b.key : left < right) ? -1 : 1;
}

function unfile<T>(index: Map<string, Map<string, T>>, id: string, name: string): void {
  const byWork = index.get(id);
  if (byWork?.delete(name) && byWork.size === 0) index.delete(id);
}
