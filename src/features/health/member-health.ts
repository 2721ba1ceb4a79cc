import { timestampOf } from '../../api/conditions.js';
import { BINDING_LABEL } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import { runsOnce, type DesiredObject } from '../../apply/action.js';
import { APPLIED, isHealthyOnceApplied } from '../../cache/health.js';
import { FinalStatusCache } from '../../controllers/member/final-status-cache.js';
import type { MemberHandle, MemberReporter } from '../../controllers/member/member-reporter.js';
import type { MemberWork, ObjectRequest } from '../../controllers/member/member-work.js';
import { compareRevisions } from '../../kube/revision.js';
import { mayBeCustom } from '../../model/catalog.js';
import { isMove } from '../../model/envelope/source.js';
import { PODS_LACKING } from '../../model/health/built-in.js';
import { dependsOnStatus, healthOf, type HealthType } from '../../model/health/health.js';
import { healthFeedback, healthReportsIn, type ReportedHealth } from '../../model/health/reported.js';
import { progressing, unknown, type Health } from '../../model/health/verdict.js';
import type { ProfileLookup } from '../../model/profile/profile.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { FeedbackValue } from '../../model/work/wire.js';
import { Debounce } from '../../runtime/debounce.js';
import { obtain } from '../../util/collections.js';
import { hasCurrentPods, runsPods } from './current-pods.js';
import { PodChecker } from './pod-checker.js';
import { CRASHING, POD_REASONS, UNSCHEDULABLE } from './pod-trouble.js';

// A new cause for the same state is stored only once it has stood this long, so that a busy status writes nothing.
const LASTING_CAUSE_MS = 30_000;
const UNWATCHED_POLL_MS = { healthy: 60_000, otherwise: 10_000 };
const DELETED = unknown('Deleted', 'it was deleted on the cluster, and is not created again');
// One wording serves a whole rollout, from before its controller has seen it, since each new one would be a write.
const ROLLING_OUT = progressing('RollingOut', PODS_LACKING);
const OTHER_VERSION = progressing('NotApplied', "another policy's version of it is applied instead");

/** One object whose health is judged. */
interface Tracked {
  /** The last verdict, which may be about earlier content. */
  report?: ReportedHealth | undefined;
  /** The member's copy that it was made from. */
  live?: KubeObject | undefined;
  /** A cause that differs from the stored one, and has yet to last. */
  newCause?: { readonly message: string; readonly timer: Debounce } | undefined;
  poll?: Debounce;
}

/**
 * Judges the objects on one direct member. It goes by the copy in the applier's result and never by the watch alone: the
 * applier has compared that copy with the present manifest, so its status cannot be from before an edit or a repair.
 */
export class MemberHealth implements MemberReporter {
  private readonly tracked = new Map<string, Tracked>();
  private readonly pods: PodChecker;
  private readonly finalStatuses: FinalStatusCache;
  private readonly unwatchProfiles: () => void;

  constructor(
    private readonly member: MemberHandle,
    private readonly profiles: ProfileLookup,
  ) {
    this.pods = new PodChecker(member, (id) => this.update(id));
    this.finalStatuses = new FinalStatusCache(member.target);
    this.unwatchProfiles = member.io.watch(wakeKey.profiles, () => {
      for (const id of member.index.ids()) this.update(id);
    });
  }

  update(id: string): void {
    const { index, applier } = this.member;
    const requests = index.requestsFor(id);
    const type = requests[0] && this.judgedType(requests[0].request);
    const desired = type && requests.some(({ work }) => isOfPolicy(work)) ? index.merge(id)?.desired : undefined;
    if (type === undefined || desired === undefined) {
      const isStored = requests.some(({ work, request }) => healthReportsIn(work.status).has(request.desired.hash));
      if (isStored) this.member.changed(id, false);
      return this.forget(id);
    }
    const tracked = obtain(this.tracked, id, (): Tracked => ({}));
    if (finishes(desired)) this.finalStatuses.follow(id, desired.object);
    const result = applier.result(id);
    if (result?.state !== 'applied') return;
    const last = isAbout(tracked.report, desired) ? tracked.report : this.storedFor(id, desired);
    const health = result.live
      ? this.judge(id, result.live, type, desired, tracked.report ? undefined : last)
      : this.judgeDeleted(id, tracked, type, desired);
    if (result.live && typeof applier.seen(id) === 'string') {
      tracked.poll ??= new Debounce(this.member.io, () => applier.recheck(id));
      tracked.poll.schedule(UNWATCHED_POLL_MS[health.state === 'Healthy' ? 'healthy' : 'otherwise']);
    }
    if (health.reason === 'Checking') return;
    const isKept = last?.state === health.state && !this.isDue(id, tracked, last, health);
    const since = last?.state === health.state ? last.since : timestampOf(new Date());
    const before = tracked.report;
    tracked.report = isKept ? last : { ...health, since, ...subjectOf(desired) };
    tracked.live = result.live ?? tracked.live;
    if (!isKept) this.dropNewCause(tracked);
    if (tracked.report !== before) this.member.changed(id, last !== undefined && last.state !== health.state);
  }

  feedback(work: MemberWork, request: ObjectRequest): FeedbackValue[] {
    const { id, desired } = request;
    const report = this.tracked.get(id)?.report;
    const winner = report && this.member.index.merge(id)?.desired;
    if (report && winner && isAbout(report, winner)) {
      const health = isOlder(winner, desired) ? OTHER_VERSION : undefined;
      return isOfPolicy(work) ? healthFeedback({ ...report, ...health, ...subjectOf(desired) }) : [];
    }
    // Until there is a verdict the stored one stays, unless that would have it pass for one about a new generation.
    const stored = healthReportsIn(work.status).get(desired.hash);
    if (stored === undefined || (this.typeOf(request) && !this.judgedType(request))) return [];
    const applied = work.status.conditions?.find(({ type }) => type === 'Applied');
    const isReported = applied?.status === 'True' && applied.observedGeneration === work.metadata.generation;
    return isReported || this.member.applier.result(id)?.state !== 'applied' ? healthFeedback(stored) : [];
  }

  stop(): void {
    this.unwatchProfiles();
    for (const id of [...this.tracked.keys()]) this.forget(id);
  }

  private typeOf({ desired: { object } }: ObjectRequest): HealthType | undefined {
    return this.member.target.catalog?.findKind(object.apiVersion, object.kind);
  }

  /** Nothing is stored for a ConfigMap and its like. A custom type may have a status on the hub and none here. */
  private judgedType(request: ObjectRequest): HealthType | undefined {
    const type = this.typeOf(request);
    return type && (mayBeCustom(type) || !isHealthyOnceApplied(type, this.profiles)) ? type : undefined;
  }

  private storedReports(id: string): ReportedHealth[] {
    return this.member.index.requestsFor(id).flatMap(({ work }) => [...healthReportsIn(work.status).values()]);
  }

  private storedFor(id: string, desired: DesiredObject): ReportedHealth | undefined {
    const reports = this.member.index.requestsFor(id).map(({ work }) => healthReportsIn(work.status).get(desired.hash));
    return reports.find((report) => isAbout(report, desired));
  }

  /** `stored` is the verdict from before a restart, the first time that the object is judged. */
  private judge(id: string, live: KubeObject, type: HealthType, desired: DesiredObject, stored?: Health): Health {
    const { pods, profiles } = this;
    const own = healthOf(finishes(desired) ? withoutDeletion(live) : live, type, profiles);
    if (!runsPods(live)) return own.state === 'Healthy' && !dependsOnStatus(type, profiles, live) ? APPLIED : own;
    if (own.reason === 'Checking') return own;
    const recorded = stored && POD_REASONS.includes(stored.reason) ? stored : undefined;
    // Without a readiness probe a crashing Pod is ready after each restart, so its workload must stay healthy for a while.
    const mayRelapse = own.state === 'Healthy' && (pods.troubleOf(id, live) ?? recorded)?.reason === CRASHING;
    const isSuspect = own.state === 'Progressing' || own.state === 'Failed' || mayRelapse;
    const isUnchanged = own.reason === 'NotObserved' && pods.troubleOf(id, live) !== undefined;
    if (isSuspect && (hasCurrentPods(live) || isUnchanged)) pods.follow(id, live, recorded);
    else pods.forget(id);
    if (mayRelapse) pods.hurry(id);
    const trouble = pods.troubleOf(id, live);
    if (trouble === undefined)
      return ['NotObserved', 'RollingOut'].includes(own.reason) && live.kind !== 'Pod' ? ROLLING_OUT : own;
    return {
      reason: trouble.reason,
      message: trouble.message,
      state: trouble.reason === UNSCHEDULABLE ? own.state : 'Failed',
    };
  }

  /** A Job that has ended keeps its outcome when it is deleted, as by its TTL. */
  private judgeDeleted(id: string, { report, live }: Tracked, type: HealthType, desired: DesiredObject): Health {
    this.pods.forget(id);
    if (!finishes(desired)) return DELETED;
    const uid = desired.source?.uid ?? '';
    const isOfThisRun = (each: ReportedHealth | undefined): boolean =>
      each?.uid !== undefined && (each.uid === uid || isMove(each.uid, uid));
    const final = this.finalStatuses.newest(id, live);
    const isSeen = final && isOfThisRun(report) && final.metadata.uid === live?.metadata.uid;
    const health = isSeen
      ? healthOf(withoutDeletion(final), type, this.profiles)
      : [report, ...this.storedReports(id)].find(isOfThisRun);
    return health === undefined || health.state === 'Progressing' ? DELETED : health;
  }

  /** Whether the cause is to replace the stored one, of the same state, now. If it differs, it is asked again later. */
  private isDue(id: string, tracked: Tracked, last: Health, { state, reason, message }: Health): boolean {
    if (reason === last.reason && message === last.message) {
      this.dropNewCause(tracked);
      return false;
    }
    // Trouble with Pods has lasted already, and a new reason for not knowing comes from an edit of a KindProfile.
    if (POD_REASONS.includes(reason) || (state === 'Unknown' && reason !== last.reason)) return true;
    if (tracked.newCause?.message === message) return !tracked.newCause.timer.pending;
    this.dropNewCause(tracked);
    tracked.newCause = { message, timer: new Debounce(this.member.io, () => this.update(id)) };
    tracked.newCause.timer.schedule(LASTING_CAUSE_MS);
    return false;
  }

  private dropNewCause(tracked: Tracked): void {
    tracked.newCause?.timer.cancel();
    tracked.newCause = undefined;
  }

  private forget(id: string): void {
    const tracked = this.tracked.get(id);
    if (tracked === undefined) return;
    this.dropNewCause(tracked);
    tracked.poll?.cancel();
    this.pods.forget(id);
    this.finalStatuses.forget(id);
    this.tracked.delete(id);
  }
}

/** Add-ons' works and those of other authors get no verdicts, since nothing would read them. */
function isOfPolicy({ metadata }: MemberWork): boolean {
  return metadata.labels?.[BINDING_LABEL] !== undefined;
}

/** A Job or a restore. */
function finishes({ object }: DesiredObject): boolean {
  return runsOnce({ object, strategy: 'update' });
}

function subjectOf(desired: DesiredObject): Pick<ReportedHealth, 'content' | 'uid'> {
  return { content: desired.hash, uid: finishes(desired) ? desired.source?.uid : undefined };
}

function isAbout(report: ReportedHealth | undefined, desired: DesiredObject): boolean {
  const { content, uid } = subjectOf(desired);
  return report?.content === content && report.uid === uid;
}

/** Of two works with one version of the hub's object, the one that is applied may have the earlier rendering of it. */
function isOlder(winner: DesiredObject, own: DesiredObject): boolean {
  if (winner.hash === own.hash || winner.strategy !== 'update') return false;
  return compareRevisions(winner.source?.resourceVersion || '0', own.source?.resourceVersion || '0') <= 0;
}

function withoutDeletion(live: KubeObject): KubeObject {
  return { ...live, metadata: { ...live.metadata, deletionTimestamp: undefined } };
}
