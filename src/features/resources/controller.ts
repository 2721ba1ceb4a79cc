import type { Result } from '../../apply/action.js';
import { Applier } from '../../apply/applier.js';
import { pauseMessage } from '../../model/gates.js';
import { idOf } from '../../model/object-id.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { Debounce } from '../../runtime/debounce.js';
import { Requeue } from '../../runtime/requeue.js';
import { OPERATION, type Entry } from './api.js';
import { ResourceApplyRules } from './apply-rules.js';
import * as conditions from './conditions.js';
import { decidePrune, type PruneFacts } from './decide-deletion.js';
import { inventoryOf, JobRuns, namedBy } from './inventory.js';
import { OldPods } from './old-pods.js';
import { Planner } from './plan.js';
import type { ResourceDependencies } from './resource-caches.js';
import { finalizerOf, hasFinalizer, otherFinalizers, roleOf } from './role.js';
import { ReconcileError } from './sources.js';
import { OriginRemover, ResourceWriter } from './writers.js';

export type ResourceMessage =
  | { readonly type: 'resourceChanged' }
  | { readonly type: 'secretChanged' }
  /** It was waiting for one of the replica's workers, and has been given one. */
  | { readonly type: 'workerAcquired' };

/** Serves one ManagedResource: applies what its Secrets hold, prunes the rest of its inventory, and reports. */
export class ResourceController implements Behaviour<ResourceMessage> {
  private readonly planner: Planner;
  private readonly writer: ResourceWriter;
  private readonly rules: ResourceApplyRules;
  private readonly applier: Applier;
  private readonly requeue: Requeue;
  private readonly oldPods: OldPods;
  private readonly originRemover: OriginRemover;
  private readonly jobs = new JobRuns();
  private readonly resyncTimer: Debounce;
  /** What the applier's actions were last set from. */
  private inputs: PruneFacts | undefined;
  private ids = new Set<string>();
  /** The entries of the inventory that are to be removed. */
  private unwanted = new Map<string, Entry>();
  /** The inventory lacks a wanted object, or the status is for an earlier plan or role. */
  private statusIsOutdated = false;
  private reportDue = true;

  constructor(private readonly deps: ResourceDependencies) {
    const { caches, io } = deps;
    const reportSoon = (): void => void (this.reportDue = true);
    this.planner = new Planner(io, caches, reportSoon);
    this.writer = new ResourceWriter(io, caches, reportSoon);
    const confirm = (): Promise<void> => this.planner.confirm(this.inputs?.resource, this.inputs?.plan);
    this.rules = new ResourceApplyRules(deps, confirm, () => this.applier.resync());
    this.applier = new Applier(io, caches.target, this.rules, (id, result) => this.onResult(id, result));
    this.requeue = new Requeue(io, reportSoon);
    this.oldPods = new OldPods(io, caches.target.client, reportSoon);
    this.originRemover = new OriginRemover(deps);
    this.resyncTimer = new Debounce(io, () => this.resync(caches.settings.alwaysUpdate));
  }

  receive({ type }: ResourceMessage): void {
    this.planner.stale ||= type === 'secretChanged';
  }

  reconcile(): void {
    const { planner, writer, applier } = this;
    const { caches, gates, name, workers } = this.deps;
    this.resyncTimer.schedule(caches.settings.syncPeriodMs);
    const resource = caches.get(name);
    if (resource === undefined) return;
    const role = roleOf(caches.settings.class, resource);
    const serving = role === 'serving';
    if (serving && !hasFinalizer(caches.settings.class, resource)) {
      this.setActions({ resource, role: 'waiting', plan: undefined, mayRemove: false });
      workers.release(name);
      const finalizers = [...(resource.metadata.finalizers ?? []), finalizerOf(caches.settings.class)];
      if (writer.task.free) writer.patch(resource, { finalizers });
      return;
    }
    if (serving && resource.metadata.annotations?.[OPERATION] === 'reconcile' && writer.task.free) {
      this.resync();
      writer.patch(resource, { annotations: { [OPERATION]: null } });
    }
    const outcome = serving ? planner.outcomeFor(resource) : undefined;
    const decided = !serving || outcome !== undefined;
    const plan = outcome instanceof ReconcileError ? undefined : outcome;
    const hold = gates.holdOnAll();
    const inputs = { resource, role, plan, mayRemove: hold === undefined };
    if (decided) this.setActions(inputs);
    if (hold && this.unwanted.size > 0) this.requeue.on(hold.wakeOn, this.unwanted.size);

    const readDue = serving && planner.isDue(resource);
    if (!readDue && !planner.task.running && (!decided || applier.idle)) {
      workers.release(name);
    } else if (workers.acquire(name)) {
      if (readDue) planner.read(resource);
      if (decided) applier.reconcile();
    }

    if (decided && this.reportDue && writer.task.free && (applier.idle || this.statusIsOutdated)) {
      this.reportDue = false;
      this.oldPods.reset();
      if (outcome instanceof ReconcileError) writer.report(resource, conditions.whileUnplanned(outcome));
      else this.report(inputs);
    }
    this.oldPods.reconcile();
    // An apply that is still under way would put the `origin` annotation back.
    if (plan && applier.idle) this.originRemover.reconcile(plan);
  }

  inspect(): Inspection {
    const { planner, writer, applier } = this;
    const { caches } = this.deps;
    const resource = caches.get(this.deps.name);
    const role = roleOf(caches.settings.class, resource);
    const outcome = resource && planner.outcomeFor(resource);
    const planError = role === 'serving' && outcome instanceof ReconcileError ? outcome.message : undefined;
    const busy = outcome === undefined || !applier.idle || !writer.task.free || this.reportDue;
    const problems = [planError, planner.task.error, writer.task.error, this.originRemover.task.error];
    const state = {
      objects: this.inputs?.plan?.wanted.size ?? 0,
      removals: [...this.unwanted.keys()],
      problems: [...new Set(problems)].filter(Boolean),
    };
    return { phase: role !== 'serving' ? role : planError ? 'blocked' : busy ? 'applying' : 'idle', state };
  }

  resync(rewrite = false): void {
    // A read that is under way stays valid. Otherwise reads that outlast the period would never be used.
    this.planner.stale ||= !this.planner.task.running;
    this.applier.resync({ rewrite });
    this.oldPods.resync();
  }

  stop(): void {
    this.applier.stop();
    this.deps.workers.release(this.deps.name);
  }

  /** An object is applied only once the stored inventory lists it, so that a crash cannot leave it unrecorded. */
  private setActions(inputs: PruneFacts): void {
    const { resource, role, plan, mayRemove } = inputs;
    const { applier, rules, inputs: last } = this;
    if (last?.resource === resource && last.role === role && last.plan === plan && last.mayRemove === mayRemove) return;
    this.inputs = inputs;
    const inventory = inventoryOf(resource);
    this.jobs.setInventory(inventory);
    this.unwanted = new Map([...inventory].filter(([, entry]) => decidePrune(entry, inputs) !== 'keep'));
    const ids = new Set([...(plan?.wanted.keys() ?? []), ...this.unwanted.keys()]);
    for (const id of this.ids) if (!ids.has(id)) applier.forget(id);
    this.ids = ids;
    for (const [id, entry] of this.unwanted) {
      const decision = decidePrune(entry, inputs);
      const discard = { type: 'discard', object: namedBy(entry), orphan: decision === 'orphan' } as const;
      applier.set(id, decision === 'hold' ? undefined : discard);
    }
    this.reportDue = true;
    this.statusIsOutdated = role === 'clearing' && !conditions.reportsClearing(resource);
    if (plan === undefined) return;
    const { metadata, status } = resource;
    this.statusIsOutdated =
      status.observedGeneration !== metadata.generation || status.secretsDataChecksum !== plan.checksum;
    for (const [id, wanted] of plan.wanted) {
      const hasRun = this.jobs.hasRun(id, wanted);
      applier.set(id, inventory.has(id) ? rules.desiredObject(wanted, plan, resource, hasRun) : undefined);
      if (inventory.has(id)) continue;
      rules.newlyListed.add(id);
      this.statusIsOutdated = true;
    }
  }

  private onResult(id: string, result: Result): void {
    if (result.state !== 'failed') this.rules.newlyListed.delete(id);
    this.reportDue = true;
    const { resource, plan } = this.inputs ?? {};
    const wanted = plan?.wanted.get(id);
    if (result.state !== 'applied' || !resource || !plan || !wanted) return;
    this.jobs.noteApplied(id, wanted);
    if (this.jobs.hasRun(id, wanted)) this.applier.set(id, this.rules.desiredObject(wanted, plan, resource, true));
    // Its kind has come to be served, so pruning may go on.
    this.planner.stale ||= plan.unknown.some((object) => idOf(object) === id);
  }

  private report({ resource, role, plan }: PruneFacts): void {
    const { writer, applier } = this;
    const remaining = [...this.unwanted]
      .map(([id, entry]) => ({ entry, object: namedBy(entry), result: applier.result(id) }))
      .filter(({ result }) => result?.state !== 'gone' && result?.state !== 'left');
    const resources = [
      ...[...(plan?.wanted ?? [])].map(([id, wanted]) => this.jobs.entryFor(id, wanted)),
      ...remaining.map(({ entry }) => entry),
    ];
    const removal = conditions.removalCondition(remaining, pauseMessage(this.deps.gates.holdOnAll()));
    if (plan) {
      const current = this.statusIsOutdated
        ? conditions.whileApplying()
        : conditions.whileServing(plan, applier, this.oldPods, removal);
      writer.report(resource, current, { resources, secretsDataChecksum: plan.checksum });
    } else if (role === 'clearing') {
      const isDeleted = resource.metadata.deletionTimestamp !== undefined;
      const others = otherFinalizers(this.deps.caches.settings.class, resource);
      // The status is cleared before the finalizer goes, if the ManagedResource will outlive that. Otherwise it would
      // still read as healthy, and its next class would inherit an inventory that may be of another cluster.
      const isSettled =
        (isDeleted && others.length === 0) ||
        (inventoryOf(resource).size === 0 && (!isDeleted || conditions.reportsClearing(resource)));
      const keepsApplied = isDeleted && resource.spec.keepObjects === true;
      if (remaining.length === 0 && isSettled) writer.patch(resource, { finalizers: others });
      else writer.report(resource, conditions.whileClearing(removal, keepsApplied), { resources });
    } else if (role === 'ignoring') {
      writer.report(resource, conditions.whileIgnored());
    }
  }
}
