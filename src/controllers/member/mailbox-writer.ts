import { isDeepStrictEqual } from 'node:util';
import { INVENTORY, WORK_FINALIZER } from '../../api/marks.js';
import { WORKS } from '../../api/well-known.js';
import { failed, type Result } from '../../apply/action.js';
import type { Applier } from '../../apply/applier.js';
import type { Cache } from '../../cache/cache.js';
import { writeThrough } from '../../cache/write-through.js';
import { show } from '../../model/object-id.js';
import { inventoryText } from '../../model/work/inventory.js';
import type { FeedbackValue } from '../../model/work/wire.js';
import { Debounce } from '../../runtime/debounce.js';
import { WorkQueue, type DirtyKeys } from '../../runtime/work-queue.js';
import { agentStatusOf } from './agent-status.js';
import { decideInventory } from './decisions.js';
import type { MemberDependencies } from './dependencies.js';
import type { MemberReporter } from './member-reporter.js';
import type { MemberState } from './member-state.js';
import type { MemberWork, ObjectRequest } from './member-work.js';
import { isAcrossMove, isRival, type WorkIndex } from './work-index.js';

// Each status write can make the transport's next write of the work conflict, so a burst of results is written once.
const STATUS_DELAY_MS = 20;
// While objects are still being applied, status waits for up to this many delays, since the objects matter more.
const MOST_STATUS_DELAYS = 25;
const PARTS_MISSING = failed(
  'Waiting',
  'a ManifestWork that holds a part of it is missing or was edited, so it is left as it is. ' +
    'Bindery writes the part again, unless the policy is suspended or has an error',
);

/** Writes the finalizer, the inventory and the status of each ManifestWork in one mailbox. */
export class MailboxWriter {
  private readonly queue: WorkQueue;
  /** The version that each status write has made, unless the work has been enqueued since that write began. */
  private readonly ownStatuses = new Map<string, { resourceVersion?: string }>();
  private readonly statusDue = new Set<string>();
  private readonly statusDelay: Debounce;
  private isFlushingStatus = false;
  /** How many have passed since the last flush. */
  private statusDelays = 0;

  constructor(
    private readonly deps: MemberDependencies,
    private readonly mailbox: Cache<MemberWork>,
    private readonly state: MemberState,
  ) {
    this.queue = new WorkQueue(deps.io);
    this.statusDelay = new Debounce(deps.io, () => (this.statusDelays += 1));
  }

  get idle(): boolean {
    return this.queue.idle && this.statusDue.size === 0;
  }

  /** Something that its inventory or its status is made from may have changed. */
  enqueue(name: string): void {
    this.ownStatuses.delete(name);
    this.queue.add(name);
  }

  /** Its stored status has changed. If that was this writer's doing, there is nothing to work out again. */
  statusChanged(name: string): void {
    this.queue.add(name);
  }

  /** Skips the delay before the next status write. Objects that are being applied still go first. */
  hurry(): void {
    this.statusDelays ||= 1;
  }

  reconcile(applier: Applier | undefined, reporters: readonly MemberReporter[]): void {
    this.visit(this.queue.dirty, (work) => {
      if (this.ownStatuses.get(work.key)?.resourceVersion === work.resourceVersion) return;
      // A part puts nothing on the member. Only an earlier release, which took it for an object, gives one a finalizer.
      if (work.part && !work.finalized) return;
      if (!this.writeInventory(work, applier)) this.statusDue.add(work.key);
    });
    if (this.statusDelays >= (applier?.idle === false && !applier.paused ? MOST_STATUS_DELAYS : 1)) {
      this.statusDelays = 0;
      this.isFlushingStatus = true;
    }
    if (this.isFlushingStatus) {
      // The inventory goes first. Otherwise a Job could be reported as applied, and run again after a crash.
      const write = (work: MemberWork): void => this.writeStatus(work, applier, reporters);
      this.visit(this.statusDue, (work) => this.queue.dirty.has(work.key) || write(work));
      this.isFlushingStatus = this.statusDue.size > 0;
    } else if (this.statusDue.size > 0) {
      this.statusDelay.schedule(STATUS_DELAY_MS);
    }
  }

  private visit(names: DirtyKeys<string>, sync: (work: MemberWork) => unknown): void {
    for (const name of this.queue.take(names)) {
      const work = this.state.index.works.get(name);
      if (work) sync(work);
      else this.queue.forget(name);
    }
  }

  /** Returns whether a write was needed. */
  private writeInventory(work: MemberWork, applier: Applier | undefined): boolean {
    const inventory = decideInventory(work, this.state, (id) => applier?.result(id));
    const { finalizers = [], annotations } = work.metadata;
    const finalized = work.terminating ? work.finalized && inventory.size > 0 : true;
    const text = inventoryText(inventory);
    const recorded = !finalized || annotations?.[INVENTORY] === text;
    if (finalized === work.finalized && recorded) return false;
    const others = finalizers.filter((finalizer) => finalizer !== WORK_FINALIZER);
    const wanted = finalized ? [...others, WORK_FINALIZER] : others;
    this.patch(work, { annotations: { [INVENTORY]: text }, finalizers: wanted });
    return true;
  }

  private writeStatus(work: MemberWork, applier: Applier | undefined, reporters: readonly MemberReporter[]): void {
    const { state } = this;
    const { health } = state.connection;
    const reported = work.status.conditions?.find(({ type }) => type === 'Applied');
    const isNew = reported?.observedGeneration !== work.metadata.generation;
    // What was applied before an outage still counts as applied; the cluster's own condition tells of the outage.
    const unreached = health.state === 'down' && isNew ? failed('Unreachable', health.why) : undefined;
    const wanted = work.terminating || work.refused || state.clearing ? [] : work.requests;
    // Parts are written just after their work, so a new generation waits for them. Later, this has them written again.
    const lacksParts = ({ packed }: ObjectRequest): boolean =>
      !isNew && health.state === 'up' && packed !== undefined && state.index.unpackerOf(packed) === undefined;
    const results = wanted.map(
      (each) =>
        conflictOf(work, each, state.index) ??
        applier?.result(each.id) ??
        (lacksParts(each) ? PARTS_MISSING : unreached),
    );
    const stuck = [...work.inventory].flatMap(([id, entry]) => {
      const result = state.clearing || state.index.requestsFor(id).length === 0 ? applier?.result(id) : undefined;
      return result?.state === 'failed' ? [`${show(entry)}: ${result.message}`] : [];
    });
    if (results.includes(undefined) || ((work.terminating || state.clearing) && stuck.length === 0)) return;
    // A generation that drops an object is not reported as applied until the removal has been tried, since it may fail.
    const untried = (id: string): boolean => state.removals.has(id) && applier?.result(id) === undefined;
    if (isNew && health.state !== 'down' && [...work.inventory.keys()].some(untried)) return;
    const feedback = (each: ObjectRequest): FeedbackValue[] =>
      reporters.flatMap((reporter) => reporter.feedback(work, each));
    const status = agentStatusOf(work, results as Result[], stuck, state.memberCatalog, new Date(), feedback);
    const { conditions, resourceStatus } = work.status;
    const stored = { conditions, resourceStatus: { manifests: resourceStatus?.manifests ?? [] } };
    if (!isDeepStrictEqual(status, stored)) this.patch(work, {}, status);
  }

  private patch(work: MemberWork, metadata: object, status?: object): void {
    const { uid, resourceVersion } = work.metadata;
    const body = { metadata: { ...metadata, uid, resourceVersion }, status };
    const sent = this.deps.its.mergePatch(WORKS, work.metadata, body, status && 'status');
    const made: { resourceVersion?: string } = {};
    if (status) this.ownStatuses.set(work.key, made);
    const write = writeThrough(this.mailbox, work.metadata, work, sent).then((written) => {
      made.resourceVersion = written?.metadata.resourceVersion;
      return written;
    });
    // Removing the last finalizer returns the work at its old version, which must not count as a write that was undone.
    this.queue.write(work.key, write, work.terminating ? undefined : resourceVersion);
  }
}

/**
 * Losing to a newer version from the same hub counts as applied. Losing to another hub's version is a conflict. Across a
 * move the winner may be the older: a plain object that an Envelope has outranked comes back with its lower version.
 * Another rendering of the same version is not what this work asks for either, and may stay if its policy is suspended.
 */
export function conflictOf(work: MemberWork, request: ObjectRequest, index: WorkIndex): Result | undefined {
  const { id, desired } = request;
  const merged = index.merge(id);
  if (merged === undefined || desired.strategy !== 'update' || merged.desired.hash === desired.hash) return undefined;
  if (merged.winner.author === work.author) {
    const isMoving = isAcrossMove(desired, merged.desired);
    if (!isMoving && !isRival(request, merged)) return undefined;
    const how = isMoving ? 'as it was on the other side of a move into or out of an Envelope' : 'with other Overrides';
    const cause = `ManifestWork ${merged.winner.key} has it ${how}`;
    return failed('Waiting', `${cause}, and is applied instead. If either policy is suspended, resume it`);
  }
  const winner = `ManifestWork ${merged.winner.key}, of another hub or author`;
  return failed('Conflict', `${winner}, was first and wants it differently`);
}
