import type { DesiredObject, Result } from '../../apply/action.js';
import { Applier } from '../../apply/applier.js';
import { pauseMessage } from '../../model/gates.js';
import { idOf } from '../../model/object-id.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { Requeue } from '../../runtime/requeue.js';
import { isOn, OPERATION, type Entry, type ManagedResource } from './api.js';
import {
  saysClearing,
  whileApplying,
  whileClearing,
  whileIgnored,
  whileObstructed,
  whileServing,
} from './conditions.js';
import type { ResourceDependencies } from './dependencies.js';
import { inventoryOf, namedBy } from './inventory.js';
import { JobRuns } from './job-runs.js';
import { OldPods } from './old-pods.js';
import type { Plan, Wanted } from './plan.js';
import { Planner } from './planner.js';
import { Recorder } from './recorder.js';
import { Releaser } from './releaser.js';
import { isHeld, isOwnFinalizer, roleOf, type Role } from './role.js';
import { Rules } from './rules.js';
import { Obstacle } from './sources.js';

export type ResourceMessage = { readonly type: 'resourceChanged' } | { readonly type: 'secretChanged' };

/** What the applier's goals were set from. There is no plan unless it is serving. */
interface Basis {
  readonly resource: ManagedResource;
  readonly role: Role;
  readonly plan: Plan | undefined;
  readonly mayRemove: boolean;
}

/** Serves one ManagedResource: applies what its Secrets hold, prunes the rest of its inventory, and reports. */
export class ResourceController implements Behaviour<ResourceMessage> {
  private readonly planner: Planner;
  private readonly recorder: Recorder;
  private readonly rules: Rules;
  private readonly applier: Applier;
  private readonly requeue: Requeue;
  private readonly oldPods: OldPods;
  private readonly releaser: Releaser;
  private readonly jobs = new JobRuns();
  private basis: Basis | undefined;
  private ids = new Set<string>();
  /** The entries of the inventory that are to be removed. */
  private unwanted = new Map<string, Entry>();
  /** The inventory lacks a wanted object, or the status is for an earlier plan or role. */
  private unannounced = false;
  private reportDue = true;
  private readonly wake = (): void => this.deps.io.soon(() => undefined);

  constructor(private readonly deps: ResourceDependencies) {
    const { caches, io, name } = deps;
    const reportSoon = (): void => void (this.reportDue = true);
    this.planner = new Planner(io, caches, reportSoon);
    this.recorder = new Recorder(io, caches, reportSoon);
    this.rules = new Rules(
      deps,
      () => this.planner.confirm(this.basis?.resource, this.basis?.plan),
      () => this.applier.resync(),
    );
    this.applier = new Applier(io, caches.target, this.rules, (id, result) => this.heard(id, result));
    this.requeue = new Requeue(io, reportSoon);
    this.oldPods = new OldPods(io, caches.target.client, reportSoon);
    this.releaser = new Releaser(io, caches, caches.originOf(name));
    this.scheduleResync();
  }

  receive({ type }: ResourceMessage): void {
    this.planner.stale ||= type === 'secretChanged';
  }

  reconcile(): void {
    const { planner, recorder, applier } = this;
    const { caches } = this.deps;
    const resource = caches.get(this.deps.name);
    if (resource === undefined) return;
    const role = roleOf(caches.settings.class, resource);
    const serving = role === 'serving';
    if (serving && !isHeld(caches.settings.class, resource)) {
      this.follow({ resource, role: 'waiting', plan: undefined, mayRemove: false });
      caches.workers.release(this.wake);
      if (recorder.task.free) recorder.hold(resource);
      return;
    }
    if (serving && resource.metadata.annotations?.[OPERATION] === 'reconcile' && recorder.task.free) {
      this.resync();
      recorder.acknowledgeOperation(resource);
    }
    const outcome = serving ? planner.outcomeFor(resource) : undefined;
    const decided = !serving || outcome !== undefined;
    const plan = outcome instanceof Obstacle ? undefined : outcome;
    const hold = this.deps.gates.holdDeletion({});
    const basis = { resource, role, plan, mayRemove: hold === undefined };
    if (decided) this.follow(basis);
    if (hold && this.unwanted.size > 0) this.requeue.on(hold.wakeOn, this.unwanted.size);

    const readDue = serving && planner.isDue(resource);
    if (!readDue && !planner.task.running && (!decided || applier.idle)) {
      caches.workers.release(this.wake);
    } else if (caches.workers.take(this.wake)) {
      if (readDue) planner.read(resource);
      if (decided) applier.reconcile();
    }

    if (decided && this.reportDue && recorder.task.free && (applier.idle || this.unannounced)) {
      this.reportDue = false;
      this.oldPods.reset();
      if (outcome instanceof Obstacle) recorder.report(resource, whileObstructed(outcome));
      else this.report(basis);
    }
    this.oldPods.reconcile();
    // An apply that is still under way would put the origin back.
    if (plan && applier.idle) this.releaser.reconcile(plan);
  }

  inspect(): Inspection {
    const { planner, recorder, applier } = this;
    const { caches } = this.deps;
    const resource = caches.get(this.deps.name);
    const role = roleOf(caches.settings.class, resource);
    const outcome = resource && planner.outcomeFor(resource);
    const obstacle = role === 'serving' && outcome instanceof Obstacle ? outcome.message : undefined;
    const busy = outcome === undefined || !applier.idle || !recorder.task.free || this.reportDue;
    const state = {
      objects: this.basis?.plan?.wanted.size ?? 0,
      removals: [...this.unwanted.keys()],
      problems: [...new Set([obstacle, planner.task.error, recorder.task.error, this.releaser.task.error])].filter(
        Boolean,
      ),
    };
    return { phase: role !== 'serving' ? role : obstacle ? 'blocked' : busy ? 'applying' : 'idle', state };
  }

  resync(rewrite = false): void {
    // Unless a read is under way, which would never be used if each outlasted the period.
    this.planner.stale ||= !this.planner.task.running;
    this.applier.resync({ rewrite });
    this.oldPods.resync();
  }

  stop(): void {
    this.applier.stop();
    this.deps.caches.workers.release(this.wake);
  }

  /** Gives the applier its goals. An object is applied only once the stored inventory lists it. */
  private follow(basis: Basis): void {
    const { resource, role, plan, mayRemove } = basis;
    const { applier, rules, basis: last } = this;
    if (last?.resource === resource && last.role === role && last.plan === plan && last.mayRemove === mayRemove) return;
    this.basis = basis;
    const inventory = inventoryOf(resource);
    this.jobs.follow(inventory);
    const prunes = plan !== undefined || (role === 'clearing' && !resource.spec.keepObjects);
    this.unwanted = new Map(prunes ? [...inventory].filter(([, entry]) => !plan?.mentions(namedBy(entry))) : []);
    const ids = new Set([...(plan?.wanted.keys() ?? []), ...this.unwanted.keys()]);
    for (const id of this.ids) if (!ids.has(id)) applier.forget(id);
    this.ids = ids;
    const knowsKinds = !plan?.unknown.length;
    for (const [id, entry] of this.unwanted) {
      const orphan = isOn(entry, 'keep-object');
      const due = knowsKinds && (orphan || mayRemove);
      applier.set(id, due ? { type: 'discard', object: namedBy(entry), orphan } : undefined);
    }
    this.reportDue = true;
    this.unannounced = role === 'clearing' && !saysClearing(resource);
    if (plan === undefined) return;
    const { metadata, status } = resource;
    this.unannounced =
      status.observedGeneration !== metadata.generation || status.secretsDataChecksum !== plan.checksum;
    for (const [id, wanted] of plan.wanted) {
      applier.set(id, inventory.has(id) ? this.wishFor(id, wanted, resource, plan) : undefined);
      if (inventory.has(id)) continue;
      rules.newcomers.add(id);
      this.unannounced = true;
    }
  }

  private wishFor(id: string, wanted: Wanted, { spec }: ManagedResource, { revision }: Plan): DesiredObject {
    return { ...this.rules.wishFor(wanted, spec, revision), hasRun: this.jobs.hasRun(id, wanted) };
  }

  private heard(id: string, result: Result): void {
    if (result.state !== 'failed') this.rules.newcomers.delete(id);
    this.reportDue = true;
    const { resource, plan } = this.basis ?? {};
    const wanted = plan?.wanted.get(id);
    if (result.state !== 'applied' || !resource || !plan || !wanted) return;
    this.jobs.noteApplied(id, wanted);
    if (this.jobs.hasRun(id, wanted)) this.applier.set(id, this.wishFor(id, wanted, resource, plan));
    // Its kind has come to be served, so pruning may go on.
    this.planner.stale ||= plan.unknown.some((object) => idOf(object) === id);
  }

  private report({ resource, role, plan }: Basis): void {
    const { recorder, applier } = this;
    const remaining = [...this.unwanted]
      .map(([id, entry]) => ({ entry, object: namedBy(entry), result: applier.result(id) }))
      .filter(({ result }) => result?.state !== 'gone' && result?.state !== 'left');
    const resources = [
      ...[...(plan?.wanted ?? [])].map(([id, wanted]) => this.jobs.entryFor(id, wanted)),
      ...remaining.map(({ entry }) => entry),
    ];
    const hold = pauseMessage(this.deps.gates.holdDeletion({}));
    if (plan) {
      const findings = this.unannounced ? whileApplying() : whileServing(plan, applier, this.oldPods, remaining, hold);
      recorder.report(resource, findings, { resources, secretsDataChecksum: plan.checksum });
    } else if (role === 'clearing') {
      const isDeleted = resource.metadata.deletionTimestamp !== undefined;
      const isHeldByOthers = resource.metadata.finalizers?.some(
        (each) => !isOwnFinalizer(this.deps.caches.settings.class, each),
      );
      // One that outlives this finalizer must not go on reading as healthy. The next class must not inherit an
      // inventory that may be of another cluster.
      const isSettled =
        (isDeleted && !isHeldByOthers) || (inventoryOf(resource).size === 0 && (!isDeleted || saysClearing(resource)));
      const keepsApplied = isDeleted && resource.spec.keepObjects === true;
      if (remaining.length === 0 && isSettled) recorder.release(resource);
      else recorder.report(resource, whileClearing(remaining, hold, keepsApplied), { resources });
    } else if (role === 'ignoring') {
      recorder.report(resource, whileIgnored());
    }
  }

  private scheduleResync(): void {
    const { syncPeriodMs, alwaysUpdate } = this.deps.caches.settings;
    this.deps.io.after(syncPeriodMs, () => {
      this.resync(alwaysUpdate);
      this.scheduleResync();
    });
  }
}
