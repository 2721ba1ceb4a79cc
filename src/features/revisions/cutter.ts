import { isDeepStrictEqual } from 'node:util';
import { troubleWith } from '../../cache/cache.js';
import type { Unavailable } from '../../cache/override-cache.js';
import { isLoading } from '../../cache/policy-caches.js';
import { GRACE_MS } from '../../controllers/transport/render-checks.js';
import { digestOf, reusing, type RevisionContent, type StoredRevision } from '../../model/revision/content.js';
import { numberInName } from '../../model/revision/names.js';
import type { RevisionHead } from '../../model/rollout/revision-source.js';
import type { Work } from '../../model/work/work.js';
import { Debounce } from '../../runtime/debounce.js';
import { Task } from '../../runtime/task.js';
import { hubContentOf } from '../../stages/render/hub-content.js';
import { baselineOf } from './baseline.js';
import { newestOf, type RevisionInfo } from './caches.js';
import { isOnHub } from './confirm.js';
import type { RevisionDependencies } from './dependencies.js';
import { HubObjects } from './hub-objects.js';
import { listRevisions, listWorks } from './lists.js';
import { isWhole } from './store.js';
import { writeRevision } from './writer.js';

// A cut is refused whenever an edit overtakes it, which is worth a word only if it goes on.
const QUIET_REFUSALS = 8;
const KEEPS_DIFFERING = 'consistent reads of the hub keep differing from what its watches show.';

type Hub = RevisionContent & { readonly digest: string };

/** Cuts a revision of one staged policy whenever the hub's content has changed, and has then stood still. */
export class Cutter {
  readonly objects: HubObjects;
  private readonly writing: Task;
  private readonly settling: Debounce;
  /** What the hub held when `objects` had this version. */
  private known: { readonly version: number; readonly hub: Hub | Unavailable } | undefined;
  private edit = { digest: '', at: 0 };
  /** The newest revision that this actor has found equal to the hub. */
  private latest: StoredRevision | undefined;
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
    if (!needsBaseline && whole?.digest === hub.digest && whole.number >= numberInName(this.state()?.latest ?? '')) {
      this.latest = whole;
      this.isCurrent = true;
      this.refusals = 0;
      return this.writing.reset();
    }

    const strategy = caches.rollouts.strategyOf(selection.policy);
    if (typeof strategy !== 'object' || 'problem' in strategy || selection.busy || !this.writing.free) return;
    // One `kubectl apply` may bring a policy and what its objects are rendered with, which must not be cut apart.
    const isRenderedAnew = whole ? !isDeepStrictEqual(whole.settings, hub.settings) : false;
    const needsGrace =
      isRenderedAnew ||
      (hub.settings.overrides.length > 0 && caches.policyIndex.changedAt(name) + GRACE_MS > this.edit.at);
    const waitMs = this.edit.at + Math.max(strategy.settleMs, needsGrace ? GRACE_MS : 0) - performance.now();
    if (waitMs > 0) return this.settling.schedule(Math.ceil(waitMs));
    if (needsBaseline) this.writing.run(this.cutBaseline(hub, whole), (cut) => (this.baseline = this.written(cut)));
    else this.writing.run(this.cut(hub, highest, whole), (cut) => this.written(cut));
  }

  private state(): { readonly latest?: string } | undefined {
    const { caches, name } = this.deps;
    const state = caches.rollouts.stateOf(caches.policy(name));
    return typeof state === 'object' ? state.rollout : undefined;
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
    if ('digest' in hub && hub.digest !== this.edit.digest) this.edit = { digest: hub.digest, at: performance.now() };
    this.known = { version, hub };
    return hub;
  }

  /** Resolves to undefined if the caches turn out to be behind. */
  private async cut(
    hub: Hub,
    highest: readonly RevisionInfo[],
    newest: StoredRevision | undefined,
  ): Promise<string | undefined> {
    const { policy, entries, destinations } = this.objects.selection;
    const followedOn = (key: string): string | undefined => [...(entries.get(key)?.followed?.clusters ?? [])][0];
    const candidate = { policy, content: hub, destinations: [...destinations.keys()], followedOn };
    // The list comes first. Whatever another replica cuts after it gets this number at least, so it is not outranked.
    const existing = await listRevisions(this.deps);
    const namesOf = (revisions: readonly RevisionInfo[]): Set<string> => new Set(revisions.map(({ key }) => key));
    if (!isDeepStrictEqual(namesOf(newestOf(existing)), namesOf(highest))) return undefined;
    const floor = this.floor();
    if (!(await isOnHub(this.deps, candidate, newest))) return undefined;
    return writeRevision(this.deps, { content: reusing(hub, newest ?? this.latest), existing, floor, newest });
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
      // It may have been found damaged while its chunks were being written.
      this.deps.store.forget(name);
      this.deps.io.note(`Recorded revision ${name}`);
    }
    return name;
  }
}
