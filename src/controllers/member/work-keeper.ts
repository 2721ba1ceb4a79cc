import { isDeepStrictEqual } from 'node:util';
import { INVENTORY, WORK_FINALIZER } from '../../api/marks.js';
import { WORKS } from '../../api/well-known.js';
import { failed, type Result } from '../../apply/action.js';
import type { Applier } from '../../apply/applier.js';
import type { Cache } from '../../cache/cache.js';
import { writeThrough } from '../../cache/write-through.js';
import { show } from '../../model/object-id.js';
import { inventoryText } from '../../model/work/inventory.js';
import { WorkQueue, type DirtyKeys } from '../../runtime/work-queue.js';
import type { MemberActions } from './actions.js';
import type { MemberDependencies } from './dependencies.js';
import type { MemberLink } from './link.js';
import type { MemberWork } from './member-work.js';
import { workStatusOf } from './work-status.js';

// A status write can cost the next change of the work a conflict, so the results of a burst go in one.
const STATUS_DELAY_MS = 20;

/** Writes each work's finalizer, inventory and status. */
export class WorkKeeper {
  private readonly queue: WorkQueue;
  private readonly statusDue = new Set<string>();
  private statusTimer: 'off' | 'running' | 'rung' = 'off';

  constructor(
    private readonly deps: MemberDependencies,
    private readonly mailbox: Cache<MemberWork>,
    private readonly actions: MemberActions,
    private readonly link: MemberLink,
  ) {
    this.queue = new WorkQueue(deps.io);
  }

  get idle(): boolean {
    return this.queue.idle && this.statusDue.size === 0;
  }

  touch(name: string): void {
    this.queue.add(name);
  }

  reconcile(applier: Applier | undefined): void {
    this.visit(this.queue.dirty, (work) => {
      if (!this.writeInventory(work, applier)) this.statusDue.add(work.key);
    });
    if (this.statusTimer === 'rung') {
      // A work counts as applied only once its inventory says what has run.
      this.visit(this.statusDue, (work) => this.queue.dirty.has(work.key) || this.writeStatus(work, applier));
      if (this.statusDue.size === 0) this.statusTimer = 'off';
    } else if (this.statusTimer === 'off' && this.statusDue.size > 0) {
      this.statusTimer = 'running';
      this.deps.io.after(STATUS_DELAY_MS, () => (this.statusTimer = 'rung'));
    }
  }

  private visit(names: DirtyKeys<string>, tend: (work: MemberWork) => unknown): void {
    for (const name of this.queue.take(names)) {
      const work = this.actions.index.works.get(name);
      if (work) tend(work);
      else this.queue.forget(name);
    }
  }

  private writeInventory(work: MemberWork, applier: Applier | undefined): boolean {
    const inventory = this.actions.inventoryFor(work, applier);
    const { finalizers = [], annotations } = work.metadata;
    const finalized = work.terminating ? work.finalized && inventory.size > 0 : true;
    const text = inventoryText(inventory);
    const recorded = work.terminating && !finalized ? true : annotations?.[INVENTORY] === text;
    if (finalized === work.finalized && recorded) return false;
    const others = finalizers.filter((finalizer) => finalizer !== WORK_FINALIZER);
    this.patch(work, {
      annotations: { [INVENTORY]: text },
      finalizers: finalized ? [...others, WORK_FINALIZER] : others,
    });
    return true;
  }

  private writeStatus(work: MemberWork, applier: Applier | undefined): void {
    const { actions, link } = this;
    const { reach } = link;
    const reported = work.status.conditions?.find(({ type }) => type === 'Applied');
    const isNew = reported?.observedGeneration !== work.metadata.generation;
    // What was applied before an outage still counts as applied; the cluster's own condition tells of the outage.
    const unreached = reach.state === 'down' && isNew ? failed('Unreachable', reach.why) : undefined;
    const wanted = work.terminating || work.refused || actions.clearing ? [] : work.requests;
    const results = wanted.map((request) => actions.resultFor(work, request, applier) ?? unreached);
    const stuck = [...work.inventory].flatMap(([id, entry]) => {
      const result = actions.clearing || actions.index.demandsFor(id).length === 0 ? applier?.result(id) : undefined;
      return result?.state === 'failed' ? [`${show(entry)}: ${result.message}`] : [];
    });
    if (results.includes(undefined) || ((work.terminating || actions.clearing) && stuck.length === 0)) return;
    // A generation that drops an object is not applied while nobody knows whether the object can go.
    const untried = (id: string): boolean => actions.isRemovalUntried(id, applier);
    if (isNew && reach.state !== 'down' && [...work.inventory.keys()].some(untried)) return;
    const status = workStatusOf(work, results as Result[], stuck, link.target?.catalog, new Date());
    const stored = {
      conditions: work.status.conditions,
      resourceStatus: { manifests: work.status.resourceStatus?.manifests ?? [] },
    };
    if (!isDeepStrictEqual(status, stored)) this.patch(work, {}, status);
  }

  private patch(work: MemberWork, metadata: object, status?: object): void {
    const { its } = this.deps;
    const { uid, resourceVersion } = work.metadata;
    const body = { metadata: { ...metadata, uid, resourceVersion }, status };
    const sent = its.mergePatch(WORKS, work.metadata, body, status && 'status');
    const write = writeThrough(this.mailbox, work.metadata, work, sent);
    // The reply to the write that lets a work go is the work as it last was.
    this.queue.write(work.key, write, work.terminating ? undefined : resourceVersion);
  }
}
