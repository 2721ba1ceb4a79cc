import { isDeepStrictEqual } from 'node:util';
import { describe } from '../../api/identity.js';
import type { RolloutState } from '../../api/policy-state.js';
import { troubleWith } from '../../cache/cache.js';
import type { Unavailable } from '../../cache/override-cache.js';
import { isLoading } from '../../cache/policy-caches.js';
import { GRACE_MS } from '../../controllers/transport/render-checks.js';
import { digestOf, reusing, type RevisionContent, type StoredRevision } from '../../model/revision/content.js';
import { numberInName } from '../../model/revision/names.js';
import type { RevisionHead } from '../../model/rollout/revision-source.js';
import type { Work } from '../../model/work/work.js';
import { Debounce } from '../../runtime/debounce.js';
import { rolloutIn } from '../../model/rollout/state.js';
import { Task } from '../../runtime/task.js';
import { hubContentOf } from '../../stages/render/hub-content.js';
import { baselineOf } from './baseline.js';
import { newestOf, type RevisionInfo } from './caches.js';
import { confirmContent } from './confirm.js';
import type { RevisionDependencies } from './dependencies.js';
import { HubObjects } from './hub-objects.js';
import { listRevisions, listWorks } from './lists.js';
import { hasStoodStill, whenToCut, type Edits } from './settling.js';
import { isWhole } from './store.js';
import { writeRevision } from './writer.js';

// A cut is refused whenever an edit overtakes it, which is worth a word only if it goes on.
const QUIET_REFUSALS = 8;
const KEEPS_DIFFERING = 'consistent reads of the hub keep differing from what its watches show.';
// Nothing announces that an object which the policy does not select has become clear.
const RECHECK_MS = 5_000;

type Hub = RevisionContent & { readonly digest: string };

/** Cuts a revision of one staged policy whenever the hub's content has changed, and has then stood still. */
export class Cutter {
  readonly objects: HubObjects;
  private readonly writing: Task;
  private readonly settling: Debounce;
  /** What the hub held when `objects` had this version. */
  private known: { readonly version: number; readonly hub: Hub | Unavailable } | undefined;
  /** The content that was last seen, since when it has been so, and since when its settings have. */
  private edit: { readonly hub?: Hub; readonly at: number; readonly settingsAt: number } = { at: 0, settingsAt: 0 };
  /** Since when edits that are in no revision have kept coming. */
  private firstEditAt: number | undefined;
  /** The newest revision that this actor has cut, or found equal to the hub. */
  private latest: StoredRevision | undefined;
  private lastCut: string | undefined;
  private isCurrent = false;
  private baseline: string | undefined;
  private refusals = 0;
  private blockedBy: string | undefined;

  constructor(private readonly deps: RevisionDependencies) {
    this.objects = new HubObjects(deps);
    this.writing = new Task(deps.io);
    this.settling = new Debounce(deps.io);
  }

  get busy(): boolean {
    return this.writing.running;
  }

  get problem(): string | undefined {
    const { revisions, chunks, wds } = this.deps;
    const unwatched = troubleWith(revisions, wds) ?? troubleWith(chunks, wds);
    const cause =
      unwatched ?? this.blockedBy ?? this.objects.error ?? (this.isCurrent ? undefined : this.writing.error);
    return cause && `Cannot record a revision, so edits are not rolled out: ${cause}`;
  }

  /** Undefined while it is not known what the rollout starts from. */
  get head(): RevisionHead | undefined {
    if (this.needsBaseline() !== false) return undefined;
    return { latest: this.latest?.name, isCurrent: this.isCurrent, baseline: this.baseline, problem: this.problem };
  }

  /** An Override, a transform or a Namespace's labels may have changed. */
  invalidate(): void {
    this.known = undefined;
  }

  reconcile(): void {
    const { caches, store, revisions, name } = this.deps;
    const { selection } = this.objects;
    this.objects.reconcile();
    if (this.state()) this.baseline = undefined;
    const hub = this.hubContent();
    this.isCurrent = false;
    this.blockedBy = hub && 'problem' in hub && hub.state === 'blocked' ? hub.problem : undefined;
    const needsBaseline = this.needsBaseline();
    if (hub === undefined || 'problem' in hub || !revisions.synced || needsBaseline === 'unknown' || this.busy) return;

    const highest = newestOf(revisions.under(name));
    const same = highest.filter(({ digest }) => digest === hub.digest);
    const top = same[0] ?? highest[0];
    const newest = top && store.content(top.key);
    if (newest === 'unknown') return;
    if (newest && 'problem' in newest && !newest.isLost) return void (this.blockedBy = newest.problem);
    const whole = isWhole(newest) ? newest : undefined;
    if (whole && whole.name === this.lastCut) this.latest = whole;
    if (!needsBaseline && whole?.digest === hub.digest && whole.number >= numberInName(this.state()?.latest ?? '')) {
      this.latest = whole;
      this.isCurrent = true;
      this.refusals = 0;
      this.firstEditAt = undefined;
      return this.writing.reset();
    }

    const strategy = caches.rollouts.strategyOf(selection.policy);
    if (typeof strategy !== 'object' || 'problem' in strategy || selection.busy || !this.writing.free) return;
    const { phase, revision } = this.state() ?? {};
    const isRollingOut = phase === 'Progressing' && revision !== undefined;
    const { at, isOverdue } = whenToCut(this.edits(hub, whole), strategy, isRollingOut);
    if (at > performance.now()) return this.settling.schedule(Math.ceil(at - performance.now()));
    if (needsBaseline)
      return this.writing.run(this.cutBaseline(hub, whole), (cut) => (this.baseline = this.written(cut)));
    this.blockedBy = this.whyIncomplete(hub, whole);
    if (this.blockedBy !== undefined) return this.settling.schedule(RECHECK_MS);
    this.writing.run(this.cut(hub, highest, whole, isOverdue), (cut) => (this.lastCut = this.written(cut)));
  }

  private edits(hub: Hub, newest: StoredRevision | undefined): Edits {
    const { caches, name } = this.deps;
    const { at, settingsAt } = this.edit;
    const policyAt = caches.policyIndex.changedAt(name);
    const isRenderedAnew =
      (newest !== undefined && !isDeepStrictEqual(newest.settings, hub.settings)) ||
      (hub.settings.overrides.length > 0 && policyAt + GRACE_MS > at);
    const renderedAnewAt = isRenderedAnew ? Math.max(settingsAt, policyAt) : undefined;
    return { firstAt: (this.firstEditAt ??= at), lastAt: at, renderedAnewAt };
  }

  /** A faulty clause removes nothing. But a rollback or an undo to a revision that lacked its objects would. */
  private whyIncomplete(hub: Hub, newest: StoredRevision | undefined): string | undefined {
    const { policy } = this.objects.selection;
    const earlier = newest
      ? [...newest.objects.values()].map(({ object }) => object)
      : this.works().flatMap(({ entries }) => entries.map(({ ref }) => ref));
    const unclear = earlier.find(
      (ref) => !hub.objects.has(ref.key) && !['yes', 'no'].includes(policy.matchObject(ref, this.deps.caches).verdict),
    );
    const fix = 'Mend what the other errors name, or see bindery explain.';
    return unclear && `it cannot be told whether the policy still selects ${describe(unclear)}. ${fix}`;
  }

  private state(): RolloutState | undefined {
    const { caches, name } = this.deps;
    return rolloutIn(caches.rollouts.stateOf(caches.policy(name)));
  }

  private works(): Work[] {
    const { caches, name } = this.deps;
    return [...caches.works.clustersOf(name)].flatMap((cluster) => caches.works.inMailbox(name, cluster));
  }

  /** Whether the policy has delivered without stages, and no revision stands for that yet. */
  private needsBaseline(): boolean | 'unknown' {
    const { caches, name } = this.deps;
    if (this.baseline !== undefined || this.state()) return false;
    if (!caches.rollouts.states.synced || !caches.works.knows(name) || !caches.clusters.synced) return 'unknown';
    const works = this.works();
    const policy = caches.policy(name);
    return (
      !works.some(({ rollout }) => rollout) && works.some(({ cluster }) => caches.placementOf(policy, cluster) !== 'no')
    );
  }

  /** Undefined while some object or list is awaited. */
  private hubContent(): Hub | Unavailable | undefined {
    const { caches, name } = this.deps;
    const { selection, items, version, isRead } = this.objects;
    const { policy } = selection;
    if (!isRead || isLoading(caches, policy) || policy.version !== caches.policy(name).version) return undefined;
    if (this.known?.version === version && 'digest' in this.known.hub) return this.known.hub;
    const content = hubContentOf(caches, policy, items.values());
    const hub = 'problem' in content ? content : { ...content, digest: digestOf(content) };
    if ('digest' in hub && hub.digest !== this.edit.hub?.digest) {
      const [at, strategy] = [performance.now(), caches.rollouts.strategyOf(policy)];
      if (typeof strategy !== 'object' || 'problem' in strategy || hasStoodStill(strategy, at - this.edit.at))
        this.firstEditAt = undefined;
      const hasSameSettings = isDeepStrictEqual(hub.settings, this.edit.hub?.settings);
      this.edit = { hub, at, settingsAt: hasSameSettings ? this.edit.settingsAt : at };
    }
    this.known = { version, hub };
    return hub;
  }

  /** Resolves to undefined if the caches turn out to be behind. */
  private async cut(
    hub: Hub,
    highest: readonly RevisionInfo[],
    newest: StoredRevision | undefined,
    isOverdue: boolean,
  ): Promise<string | undefined> {
    const { policy, entries, destinations } = this.objects.selection;
    const followedOn = (key: string): string | undefined => [...(entries.get(key)?.followed?.clusters ?? [])][0];
    const candidate = { policy, content: hub, destinations: [...destinations.keys()], followedOn, isOverdue };
    // The list comes first. Whatever another replica cuts after it gets this number at least, so it is not outranked.
    const existing = await listRevisions(this.deps);
    const namesOf = (revisions: readonly RevisionInfo[]): Set<string> => new Set(revisions.map(({ key }) => key));
    if (!isDeepStrictEqual(namesOf(newestOf(existing)), namesOf(highest))) return undefined;
    const floor = this.floor();
    const content = await confirmContent(this.deps, candidate, newest);
    if (content === undefined || (isOverdue && digestOf(content) === newest?.digest)) return undefined;
    return writeRevision(this.deps, { content: reusing(content, newest ?? this.latest), existing, floor, newest });
  }

  private async cutBaseline(hub: Hub, newest: StoredRevision | undefined): Promise<string | undefined> {
    const { policy, destinations } = this.objects.selection;
    const existing = await listRevisions(this.deps);
    const works = (await listWorks(this.deps)).filter(({ cluster }) => destinations.has(cluster));
    if (works.length === 0 || works.some(({ rollout }) => rollout)) return undefined;
    const content = baselineOf(this.deps.caches, policy, hub, works);
    if (content === 'unknown') return undefined;
    return writeRevision(this.deps, { content: reusing(content, newest), existing, floor: 0, newest: undefined });
  }

  /** A number is never used twice, even if every Revision has been lost. */
  private floor(): number {
    const ofState = numberInName(this.state()?.latest ?? '');
    return this.works().reduce((most, { rollout }) => Math.max(most, rollout?.highest ?? 0), ofState);
  }

  private written(name: string | undefined): string | undefined {
    if (name === undefined) {
      this.invalidate();
      this.refusals += 1;
      this.writing.backOff(this.refusals > QUIET_REFUSALS ? KEEPS_DIFFERING : undefined);
    } else {
      this.refusals = 0;
      this.firstEditAt = undefined;
      // It may have been found damaged while its chunks were being written.
      this.deps.store.forget(name);
      this.deps.io.note(`Recorded revision ${name}`);
    }
    return name;
  }
}
