import type { Condition } from '../../api/conditions.js';
import { WORKS } from '../../api/well-known.js';
import { isListing } from '../../cache/cache.js';
import { createWithNamespace, writeThrough } from '../../cache/write-through.js';
import { pauseMessage } from '../../model/gates.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { ManifestEntry, Work } from '../../model/work/work.js';
import { Debounce } from '../../runtime/debounce.js';
import { Task } from '../../runtime/task.js';
import { digest, someOf } from '../../util/text.js';
import {
  addonWorkText,
  auditEntries,
  holdsCrds,
  isDeletedByHand,
  type AddonWork,
  type Part,
  type Rendering,
} from './addon-work.js';
import type { AddonDependencies } from './addons.js';
import { ChartSource } from './chart-source.js';
import { condition, Release, releaseConditions } from './conditions.js';
import { demandFor, departureOf, needsOn, type Demand } from './demand.js';
import { Dependants, servedPairs } from './dependants.js';
import {
  conditionOf,
  InstallationWriter,
  orderOf,
  orphaningUsers,
  usersIn,
  withOrphaning,
  type Users,
} from './installation.js';
import { listedWorksIn, reasonToStay } from './ordering.js';
import { DEFAULT_TIMEOUT_MS, type Registration } from './registration.js';
import { Uninstaller } from './uninstaller.js';
import { awaitedWorkload } from './workload-state.js';

const LONGEST_TIMER_MS = 3_600_000;

/** Installs, upgrades and removes one add-on on one member. */
export class Installer {
  /** It waits for a change outside its own installation and works: of a policy, a workload or a hold on removals. */
  isWaiting = false;
  private readonly task: Task;
  private readonly source: ChartSource;
  private readonly writer: InstallationWriter;
  private readonly uninstaller: Uninstaller;
  private readonly timeout: Debounce;
  /** Known from the rendering alone, while no work is written. */
  private hasNoCrds = false;
  /** Helm is running, and until it ends it is not known whether the chart is valid. */
  private rendering = false;

  constructor(
    private readonly deps: AddonDependencies,
    private readonly name: string,
    signal: AbortSignal,
  ) {
    this.task = new Task(deps.io);
    this.source = new ChartSource(deps, name, signal);
    this.writer = new InstallationWriter(deps, name);
    this.uninstaller = new Uninstaller(deps, name, this.task);
    this.timeout = new Debounce(deps.io);
  }

  get problems(): string[] {
    return [this.source.invalid?.message, this.task.error, this.writer.task.error].filter((each) => each !== undefined);
  }

  private get works(): AddonWork[] {
    return this.deps.addons.worksOn(this.deps.name, this.name);
  }

  reconcile(demand: Demand): void {
    const registration = this.deps.addons.registrations.get(this.name);
    const member = this.deps.caches.cluster(this.deps.name);
    this.isWaiting = demand.required !== 'yes';
    if (typeof member !== 'string' && this.replaceDeleted()) return;
    if (demand.required === 'no') return this.uninstall(registration);
    if (demand.required === 'yes' && registration && typeof member !== 'string') {
      return this.install(registration, member, demand);
    }
    if (this.task.free) this.uninstaller.unmark(this.works);
    const [problem] = registration?.problems ?? [];
    if (problem === undefined || this.writer.stored === undefined) return;
    const valid = condition('Valid', false, 'RegistrationInvalid', problem);
    this.writer.write(registration?.deployment, [valid], usersIn(this.writer.stored));
  }

  /** Copies a work that was deleted by hand: rendering again would change its passwords. True while one is due. */
  private replaceDeleted(): boolean {
    const { works } = this;
    const living = works.filter((work) => !work.terminating);
    const hasCopy = ({ part }: AddonWork): boolean =>
      living.some((other) => other.part?.rendering === part?.rendering && other.part?.index === part?.index);
    const lost = works.find((work) => isDeletedByHand(work.metadata) && !hasCopy(work));
    if (lost?.part === undefined) return false;
    const suffix = `-${digest(lost.metadata.uid, 5)}`;
    // Its copy has been removed since, as unwanted.
    if (works.some(({ name }) => name.endsWith(suffix))) return false;
    if (this.task.free) this.write(lost.part, lost.entries, suffix);
    return true;
  }

  private install(registration: Registration, member: ObjectInfo, demand: Demand): void {
    const { deployment } = registration;
    const users = this.usersNow(demand);
    const names = Object.keys(users).sort();
    const why = names.length > 0 ? `It is needed by ${someOf(names)}.` : `Its policy is ${registration.policy}.`;
    const required = condition('Required', true, 'InstallationRequired', why);
    if (deployment === undefined) {
      const message = 'Its registration names no deployment, so nothing is installed.';
      return this.writer.write(deployment, [required, condition('Valid', true, 'NoDeployment', message)], users);
    }
    const inputs = this.source.inputs(deployment, member);
    const waiting = this.workloadToWaitFor(registration, demand);
    const releases = Release.all(this.works);
    const release = inputs === undefined ? releases[0] : this.deliver(member, inputs, waiting);
    const { invalid } = this.source;
    // No condition is written until the chart and the profiles are known, so that a restart does not make them flicker.
    const { profiles } = this.deps.caches;
    const isLoading = inputs === undefined || this.rendering || (profiles.expected && isListing(profiles));
    const unknown = isLoading && invalid === undefined;
    if (unknown && this.writer.stored) return;
    const valid = invalid
      ? condition('Valid', false, invalid.reason, invalid.message)
      : condition('Valid', true, 'RegistrationValid', 'Its chart can be read.');
    const shown = release ?? (invalid && releases[0]);
    const crdsApplied = (release?.crdsApplied ?? false) || releases.some((each) => each.crdsApplied);
    const hasCrds = crdsApplied || (this.hasNoCrds && invalid === undefined);
    const conditions = releaseConditions(this.deps.caches, shown, hasCrds, { waiting, unwritten: this.task.error });
    const timed = conditions.map((each) => this.withTimeout(each, registration));
    this.writer.write(deployment, [required, valid, ...timed], users);
  }

  /** Starts the next write, if one is due. Returns the works of the present chart and values. */
  private deliver(member: ObjectInfo, inputs: string, waiting: string | undefined): Release | undefined {
    const { works } = this;
    const candidates = Release.all(works).filter(({ part }) => part?.inputs === inputs);
    let [release] = candidates;
    // A chart is not rendered again only to go on waiting.
    const written = release?.complete || (release?.hasCrds && waiting !== undefined);
    const rendering = written ? undefined : this.source.rendering(member);
    this.rendering = !written && rendering === undefined;
    if (rendering) release = candidates.find(({ part }) => part?.rendering === rendering.id);
    this.hasNoCrds = rendering?.crdParts === 0;
    this.isWaiting ||= waiting !== undefined;
    const current = release?.works ?? [];
    const others = works.filter((work) => !current.includes(work));
    // After a rollback the member still prefers the later rendering. If it refuses that one, this one would never be
    // applied, so the later one must go first.
    const outdated = release?.applied ? others : release?.complete ? release.overruledBy(others) : [];
    this.isWaiting ||= outdated.length > 0;
    if (!this.task.free || this.uninstaller.unmark(works.filter((work) => !outdated.includes(work)))) return release;
    if (rendering) this.writeNext(rendering, release, waiting === undefined);
    this.uninstaller.remove(outdated, 'AddonChanged', () => current.every((work) => this.works.includes(work)));
    return release;
  }

  private writeNext(rendering: Rendering, release: Release | undefined, mayRun: boolean): void {
    const { id, inputs, crdParts, parts } = rendering;
    const index = parts.findIndex((_, place) => !release?.works.some(({ part }) => part?.index === place));
    const entries = parts[index];
    const crdsApplied = crdParts === 0 || release?.crdsApplied;
    if (entries === undefined || (index >= crdParts && !(mayRun && crdsApplied))) return;
    const pairs = servedPairs(this.deps.addons.registrations.get(this.name));
    const part = { registration: this.name, inputs, rendering: id, index, crdParts, parts: parts.length, pairs };
    this.write(part, entries);
  }

  private write(part: Part, entries: readonly ManifestEntry[], suffix?: string): void {
    const { addons, its, telemetry, io, name: cluster } = this.deps;
    const { works } = this;
    const { name, text } = addonWorkText(this.deps, cluster, part, entries, suffix);
    // One of that name is still being deleted.
    if (works.some((work) => work.name === name)) return;
    const sent = createWithNamespace(its, WORKS, cluster, text);
    this.task.run(writeThrough(addons.works, { namespace: cluster, name }, undefined, sent), () => {
      io.note(`Wrote ${name}`);
      if (suffix === undefined) auditEntries(telemetry, { cluster, addon: this.name }, 'AddonRequired', entries, works);
    });
  }

  /** Undefined if the add-on may run: it does already, or some workload that needs it has come far enough. */
  private workloadToWaitFor({ policy }: Registration, { users }: Demand): string | undefined {
    const runs = this.works.some((work) => !work.terminating && !holdsCrds(work));
    return policy !== 'OnDemand' || runs ? undefined : awaitedWorkload(this.deps.caches, this.deps.name, users);
  }

  private uninstall(registration: Registration | undefined): void {
    const { caches, gates, name: cluster } = this.deps;
    const { works, name } = this;
    const { stored } = this.writer;
    if (works.length === 0 && (this.writer.delete() || stored === undefined)) return;
    const users = withOrphaning(caches, usersIn(stored));
    const dependants = new Dependants(registration, works);
    const isGone = caches.cluster(cluster) === 'absent';
    const scope = { cluster, registration: isGone ? undefined : registration, users, dependants };
    const running = works.filter((work) => !holdsCrds(work));
    const what = running.length > 0 ? 'controller' : 'crds';
    const listed = listedWorksIn(caches, cluster);
    const reason = listed ? reasonToStay(caches, scope, listed, what) : 'the ManifestWorks there are not listed';
    const stillUnwanted = (workloads: readonly Work[]): boolean =>
      demandFor(this.deps, name, cluster, needsOn(this.deps, cluster)).required === 'no' &&
      reasonToStay(caches, scope, workloads, what) === undefined;
    if (this.task.free && reason === undefined)
      this.uninstaller.remove(what === 'crds' ? works : running, 'AddonNotRequired', stillUnwanted);
    else if (this.task.free) this.uninstaller.unmark(works);
    const stays = reason ? `It stays for now: ${reason}.` : (pauseMessage(gates.holdOnAll()) ?? this.task.error);
    const conditions = [condition('Required', false, 'InstallationNotRequired', stays ?? 'Nothing needs it here.')];
    // A workload that comes to need it must not find it healthy while it is going.
    const going =
      running.every((work) => work.terminating) || (reason === undefined && running.some((work) => work.terminating));
    const ended = going ? ['CRDsApplied', 'Installed', 'Healthy'] : [];
    conditions.push(...ended.map((type) => condition(type, false, 'Uninstalled', 'It is not installed.')));
    if (stored) this.writer.write(stored.spec.deploymentRef?.name, conditions, users);
  }

  /** The policies that need it, and those that did and are leaving, undecided, or have orphaned their objects. */
  private usersNow(demand: Demand): Users {
    const { caches, name: cluster } = this.deps;
    const stored = usersIn(this.writer.stored);
    const isLeaving = (policy: string): boolean =>
      departureOf(caches, caches.policy(policy), cluster) !== undefined &&
      (listedWorksIn(caches, cluster)?.some(({ binding }) => binding === policy) ?? true);
    const leaving = Object.keys(stored).filter(isLeaving);
    this.isWaiting ||= leaving.length > 0;
    const kept = new Set([...leaving, ...demand.undecided, ...orphaningUsers(caches, stored)]);
    const users = [
      ...Object.entries(stored).filter(([policy]) => kept.has(policy)),
      ...[...demand.users].map(([policy, resources]) => [policy, orderOf(resources)] as const),
    ];
    return withOrphaning(caches, Object.fromEntries(users));
  }

  /** The wait is counted from the stored condition, so that it goes on through a failover. */
  private withTimeout(found: Condition, { resources }: Registration): Condition {
    const stored = conditionOf(this.writer.stored, 'Healthy');
    if (found.type !== 'Healthy' || found.status === 'True' || stored?.status !== 'False') return found;
    const timeouts = resources.map(({ reconcileTimeoutMs }) => reconcileTimeoutMs);
    const timeoutMs = timeouts.length > 0 ? Math.max(...timeouts) : DEFAULT_TIMEOUT_MS;
    const deadline = Date.parse(stored.lastTransitionTime) + timeoutMs;
    if (deadline <= Date.now()) {
      const message = `It is not healthy after its reconcileTimeout of ${timeoutMs / 1000} s. ${found.message}`;
      return { ...found, reason: 'TimedOut', message };
    }
    this.timeout.schedule(Math.min(deadline - Date.now(), LONGEST_TIMER_MS));
    return found;
  }
}
