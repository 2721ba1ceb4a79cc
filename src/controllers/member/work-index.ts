import { runsOnce, type Action, type DesiredObject, type DesiredOptions, type Result } from '../../apply/action.js';
import { appliedOf } from '../../apply/stamps.js';
import { compareRevisions } from '../../kube/revision.js';
import { isMove, isRecovery } from '../../model/envelope/source.js';
import type { Named } from '../../model/object-id.js';
import type { InventoryEntry } from '../../model/work/inventory.js';
import type { Manifest } from '../../model/work/manifest.js';
import { partNamesOf, unpacker } from '../../model/work/packed.js';
import { compare, obtain } from '../../util/collections.js';
import type { MemberWork, ObjectRequest } from './member-work.js';

/** One work's request for an object. */
export interface WorkRequest {
  readonly work: MemberWork;
  readonly request: ObjectRequest;
}

export interface MergedRequest {
  readonly desired: DesiredObject;
  readonly winner: MemberWork;
  /** That of the winner's request. */
  readonly renderedAt: number;
  /** Some work that wants it has it in its stored inventory, so it may be applied. */
  readonly recorded: boolean;
  /** The winner's manifest, if that is a stub. */
  readonly packed: Manifest | undefined;
}

/** What all the works say of one object. */
interface Summary {
  readonly requests: readonly WorkRequest[];
  readonly chosen: MergedRequest | undefined;
  /** The runs that inventories record. */
  readonly runs: readonly Run[];
  /** They are not all of one author, are on both sides of a move into or out of an Envelope, or are rival renderings. */
  readonly canConflict: boolean;
}

/** The record that a member has run a hub object which runs once, such as a Job. */
type Run = Pick<InventoryEntry, 'ranForUid' | 'hub'>;

/** One mailbox's works, by object: which want it, and which have it in their inventories. */
export class WorkIndex {
  readonly works = new Map<string, MemberWork>();
  private readonly requests = new Map<string, Map<string, WorkRequest>>();
  private readonly entries = new Map<string, Map<string, InventoryEntry>>();
  /** The hub UIDs of the objects that this actor has seen run, which an inventory may not record yet. */
  private readonly recentRuns = new Map<string, string>();
  /** The runs of works that were deleted with their mailbox, until new works have recorded them. */
  private readonly unrecorded = new Map<string, Run>();
  /** Each work that shares an object asks about it, so the answer is worked out once for all of them. */
  private readonly summaries = new Map<string, Summary>();
  /** Once a stub's data is whole it is kept, since its parts are deleted a moment before it is replaced. */
  private readonly unpackers = new WeakMap<Manifest, DesiredObject['manifest']>();

  constructor(
    private readonly isAdopting: boolean,
    /** When the hub's CRD of Envelopes was created, or NaN. */
    private readonly envelopesInstalledAt: () => number = () => NaN,
  ) {}

  /** Returns the ids that the change concerns. */
  put(name: string, work: MemberWork | undefined): string[] {
    const old = this.works.get(name);
    for (const { id } of old?.requests ?? []) removeFrom(this.requests, id, name);
    for (const id of old?.inventory.keys() ?? []) removeFrom(this.entries, id, name);
    if (work) this.works.set(name, work);
    else this.works.delete(name);
    for (const [id, entry] of work?.inventory ?? []) obtain(this.entries, id, () => new Map()).set(name, entry);
    if (work && !work.terminating) {
      for (const request of work.requests)
        obtain(this.requests, request.id, () => new Map()).set(name, { work, request });
      for (const [id, { ranForUid }] of work.inventory) {
        if (!ranForUid) continue;
        this.unrecorded.delete(id);
        // The record of a run follows a move even while the member is out of reach, so this one must follow too.
        const [recent, before] = [this.recentRuns.get(id), old?.inventory.get(id)?.ranForUid];
        if (recent && recent === before && this.isSameRun(recent, ranForUid)) this.recentRuns.set(id, ranForUid);
      }
    }
    const versions = [old, work].filter((each) => each !== undefined);
    const ids = versions.flatMap(({ requests, inventory }) => [...requests.map(({ id }) => id), ...inventory.keys()]);
    for (const id of ids) if (!this.requests.has(id) && !this.entries.has(id)) this.recentRuns.delete(id);
    for (const id of ids) this.summaries.delete(id);
    return work?.part ? [...ids, ...this.idsWithPart(work.part.name)] : ids;
  }

  /** Gives a packed object, or is undefined while some of its data is missing or damaged. */
  unpackerOf(packed: Manifest): DesiredObject['manifest'] | undefined {
    const known = this.unpackers.get(packed);
    if (known) return known;
    const parts = [...this.works.values()].flatMap(({ part }) => (part ? [[part.name, part.data] as const] : []));
    const made = unpacker(packed, new Map(parts));
    if (made) this.unpackers.set(packed, made);
    return made;
  }

  ids(): Set<string> {
    return new Set([...this.requests.keys(), ...this.entries.keys()]);
  }

  requestsFor(id: string): readonly WorkRequest[] {
    return this.summaryOf(id).requests;
  }

  /** The object's inventory entries, by the name of the work. */
  entriesOf(id: string): ReadonlyMap<string, InventoryEntry> {
    return this.entries.get(id) ?? new Map();
  }

  worksWith(id: string): string[] {
    return [...(this.requests.get(id)?.keys() ?? []), ...this.entriesOf(id).keys()];
  }

  /** The works that have it in their inventories, but do not want it. */
  worksDropping(id: string): string[] {
    const requests = this.requests.get(id);
    return [...this.entriesOf(id).keys()].filter((name) => !requests?.has(name));
  }

  /** Whether every work that wants it reports just the applier's result: none can conflict, and none records a run. */
  hasOneOutcome(id: string): boolean {
    const { canConflict, runs } = this.summaryOf(id);
    return !canConflict && runs.length === 0 && !this.recentRuns.has(id) && !this.unrecorded.has(id);
  }

  /**
   * The newest version from the author of the oldest work wins, and `createOnly` and the options are ORed. Undefined if
   * none may be applied.
   */
  merge(id: string): MergedRequest | undefined {
    const { chosen } = this.summaryOf(id);
    if (chosen === undefined) return undefined;
    const { desired } = chosen;
    return { ...chosen, desired: { ...desired, hasRun: runsOnce(desired) && this.runOf(id, desired) !== undefined } };
  }

  /**
   * The record of this hub object's run, if the member has run it. A run that was made for another hub counts, since on
   * a rebuilt hub every object has a new UID. One that names no hub may be such a run if Bindery is adopting.
   */
  runOf(id: string, desired: DesiredObject): Run | undefined {
    const [ranForUid, hub] = [runUidOf(desired), desired.source?.hub];
    const unrecorded = this.unrecorded.get(id);
    const runs = [...this.summaryOf(id).runs, ...(unrecorded ? [unrecorded] : [])];
    const recorded = runs.find((run) => run.ranForUid === ranForUid);
    if (recorded) return recorded;
    const isOfAnotherHub = (run: Run): boolean => (run.hub === undefined ? this.isAdopting : run.hub !== hub);
    const isInherited = hub !== undefined && runs.length > 0 && runs.every(isOfAnotherHub);
    const recent = this.recentRuns.get(id);
    const earlier = [...runs.map((run) => run.ranForUid), recent].filter((uid) => uid !== undefined);
    const hasMoved = earlier.length > 0 && earlier.every((uid) => this.isSameRun(uid, ranForUid));
    return isInherited || hasMoved || recent === ranForUid ? { ranForUid, hub } : undefined;
  }

  /** Call before a work's inventory is dropped although its objects are still wanted. */
  rememberRuns(work: MemberWork): void {
    for (const [id, { ranForUid, hub }] of work.inventory)
      if (ranForUid !== undefined) this.unrecorded.set(id, { ranForUid, hub });
  }

  /**
   * Notes that an object which runs once has run, if the applier's result shows that. It goes by what was applied: the
   * works may ask for a new run by now, which the applier has yet to be told of.
   */
  noteResult(id: string, result: Result, desired: Action | undefined): void {
    if (desired?.type !== 'apply' || !runsOnce(desired) || this.summaryOf(id).chosen === undefined) return;
    // An object that was created runs, even if the cluster dropped one of its fields.
    const refused = result.state === 'failed' && result.reason === 'Refused' ? result.live : undefined;
    const isCreated = refused && desired.source && appliedOf(refused)?.uid === desired.source.uid;
    if (result.state === 'applied' || isCreated) this.recentRuns.set(id, runUidOf(desired));
  }

  /** A live work that wants an object for which `isInside` is true. The `preferred` works are tried first. */
  findHost(isInside: (object: Named) => boolean, preferred: Iterable<string>): MemberWork | undefined {
    return [...preferred, ...[...this.works.keys()].sort()]
      .flatMap((name) => this.works.get(name) ?? [])
      .find(
        (work) => !work.terminating && !work.refused && work.requests.some((each) => isInside(each.desired.object)),
      );
  }

  /** An object gets another UID when it moves into or out of an Envelope, or when a lost one is made again. */
  private isSameRun(from: string, to: string): boolean {
    return isMove(from, to) || isRecovery(from, to, this.envelopesInstalledAt());
  }

  private idsWithPart(name: string): string[] {
    const requests = [...this.works.values()].flatMap((work) => work.requests);
    return requests.filter(({ packed }) => packed && partNamesOf(packed).includes(name)).map(({ id }) => id);
  }

  private summaryOf(id: string): Summary {
    const known = this.summaries.get(id);
    if (known) return known;
    const requests = [...(this.requests.get(id)?.values() ?? [])];
    const entries = this.entriesOf(id);
    const runs = new Map<string, Run>();
    for (const { ranForUid, hub } of entries.values())
      if (ranForUid !== undefined) runs.set(ranForUid, { ranForUid, hub });
    const author = requests[0]?.work.author;
    const hasOneAuthor = author !== undefined && requests.every(({ work }) => work.author === author);
    const chosen = choose(id, requests);
    const hasLoser =
      chosen !== undefined &&
      requests.some(({ request }) => isAcrossMove(request.desired, chosen.desired) || isRival(request, chosen));
    const summary = { requests, chosen, runs: [...runs.values()], canConflict: !hasOneAuthor || hasLoser };
    if (requests.length + entries.size > 0) this.summaries.set(id, summary);
    return summary;
  }
}

function choose(id: string, requests: readonly WorkRequest[]): MergedRequest | undefined {
  const usable = requests.filter(({ work }) => !work.refused);
  const writing = usable.filter(({ request }) => request.desired.strategy !== 'readOnly');
  const oldest = firstBy(writing.length > 0 ? writing : usable, byAge);
  if (oldest === undefined) return undefined;
  const peers = writing.filter(({ work }) => work.author === oldest.work.author);
  const byNewness = (a: WorkRequest, b: WorkRequest): number =>
    compareRevisions(versionOf(b), versionOf(a)) || b.request.renderedAt - a.request.renderedAt || byAge(b, a);
  const winner = firstBy(peers, byNewness) ?? oldest;
  const createOnly = peers.some(({ request }) => request.desired.strategy === 'createOnly');
  const strategy = createOnly ? 'createOnly' : winner.request.desired.strategy;
  const desired = { ...winner.request.desired, strategy, options: mergeOptions(peers) };
  const recorded = usable.some(({ work }) => work.finalized && work.inventory.has(id));
  const { packed, renderedAt } = winner.request;
  return { desired, winner: winner.work, renderedAt, recorded, packed };
}

/** Hundreds of works may share an object, and each change of one runs this and `firstBy`, so both make one pass. */
function mergeOptions(requests: readonly WorkRequest[]): DesiredOptions {
  const flags = { strict: false, recreate: false, kept: false };
  const ignoreFields = new Set<string>();
  for (const { request } of requests) {
    const { options } = request.desired;
    if (options === undefined) continue;
    flags.strict ||= options.strict;
    flags.recreate ||= options.recreate;
    flags.kept ||= options.kept;
    for (const paths of options.ignoreFields) ignoreFields.add(paths);
  }
  return { ...flags, ignoreFields: [...ignoreFields].sort() };
}

function firstBy<T>(items: readonly T[], order: (a: T, b: T) => number): T | undefined {
  return items.length === 0 ? undefined : items.reduce((first, next) => (order(next, first) < 0 ? next : first));
}

/** Whether one is from an Envelope and the other is not from that one. Their versions then do not tell which is newer. */
export function isAcrossMove({ source: a }: DesiredObject, { source: b }: DesiredObject): boolean {
  return a !== undefined && b !== undefined && isMove(a.uid, b.uid);
}

/** Whether the winner is another rendering of the same version, and Overrides have had a part in either. */
export function isRival({ desired, renderedAt }: ObjectRequest, winner: MergedRequest): boolean {
  if (desired.hash === winner.desired.hash || (renderedAt === 0 && winner.renderedAt === 0)) return false;
  return desired.source?.resourceVersion === winner.desired.source?.resourceVersion;
}

function runUidOf(desired: DesiredObject): string {
  return desired.source?.uid ?? '-';
}

function versionOf({ request }: WorkRequest): string {
  return request.desired.source?.resourceVersion || '0';
}

function byAge({ work: a }: WorkRequest, { work: b }: WorkRequest): number {
  return compare(a.metadata.creationTimestamp ?? '', b.metadata.creationTimestamp ?? '') || compare(a.key, b.key);
}

function removeFrom<T>(index: Map<string, Map<string, T>>, id: string, name: string): void {
  const byWork = index.get(id);
  if (byWork?.delete(name) && byWork.size === 0) index.delete(id);
}
