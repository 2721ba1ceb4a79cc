import { isDeepStrictEqual } from 'node:util';
import { apiVersionOf, groupOf } from '../../api/identity.js';
import { OBSERVED, SHARD_LABEL, WDS_LABEL } from '../../api/marks.js';
import type { KubeObject, Labels } from '../../api/object.js';
import { CLUSTERS, WORK_STATUSES, WORKS } from '../../api/well-known.js';
import { runsOnce, type DesiredObject } from '../../apply/action.js';
import type { Applier } from '../../apply/applier.js';
import { appliedOf } from '../../apply/stamps.js';
import { versionOf, type Target } from '../../apply/target.js';
import type { WorkStatusCache } from '../../cache/work-status-cache.js';
import { writeThrough } from '../../cache/write-through.js';
import { ApiError } from '../../kube/errors.js';
import { observationText, type SourceRef, type WorkStatus } from '../../model/status/work-status.js';
import { WorkQueue } from '../../runtime/work-queue.js';
import { compare } from '../../util/collections.js';
import { isRecord } from '../../util/json.js';
import { digest } from '../../util/text.js';
import type { MemberDependencies } from './dependencies.js';
import { FinalStatusCache } from './final-status-cache.js';
import type { MemberState } from './member-state.js';
import type { WorkRequest } from './work-index.js';

/** The works of one WDS that ask for an object's status. They share a WorkStatus, which outlasts a move between them. */
type Requesters = readonly [WorkRequest, ...WorkRequest[]];

/** Writes a WorkStatus for each object of one member whose status is asked for. */
export class WorkStatusWriter {
  readonly queue: WorkQueue;
  private readonly refusals = new Set<number>();
  private hasQueuedStored = false;
  private finalStatuses: FinalStatusCache | undefined;
  private readonly stored: WorkStatusCache;
  private readonly releaseMailbox: () => void;

  constructor(
    private readonly deps: MemberDependencies,
    private readonly state: MemberState,
  ) {
    this.queue = new WorkQueue(deps.io);
    this.stored = deps.caches.partition.statusesIn(deps.name);
    this.releaseMailbox = deps.caches.partition.keepMailbox(deps.name);
  }

  stop(): void {
    this.connect(undefined);
    this.releaseMailbox();
  }

  /** Every object must be enqueued after this. */
  connect(target: Target | undefined): void {
    this.finalStatuses?.stop();
    this.finalStatuses = target && new FinalStatusCache(target);
  }

  enqueue(id: string): void {
    const { name } = this.deps;
    const asked = this.state.index.requestsFor(id).find(({ request }) => request.reported)?.request.desired;
    if (asked && runsOnce(asked)) this.finalStatuses?.follow(id, asked.object);
    else this.finalStatuses?.forget(id);
    if (asked || this.stored.own(name, id).size > 0) this.queue.add(id);
  }

  reconcile(applier: Applier | undefined): void {
    const { name } = this.deps;
    if (!this.stored.synced) return;
    if (!this.hasQueuedStored) for (const { id } of this.stored.own(name)) this.queue.add(id);
    this.hasQueuedStored = true;
    for (const id of this.queue.take()) if (!this.sync(id, applier)) this.queue.forget(id);
  }

  /** Starts one write if any is needed, and returns whether it did. */
  private sync(id: string, applier: Applier | undefined): boolean {
    const { its, name: cluster } = this.deps;
    const live = this.liveOf(id, applier);
    const unwanted = new Set(this.stored.own(cluster, id));
    for (const [wds, requesters] of live === 'absent' ? [] : this.requestersOf(id)) {
      const name = nameFor(wds, id, requesters[0].request.desired);
      const stored = this.stored.items.get(`${cluster}/${name}`);
      if (stored) unwanted.delete(stored);
      if (this.update(name, stored, requesters, live as KubeObject | undefined)) return true;
    }
    const leftover = [...unwanted].find(({ metadata }) => metadata.deletionTimestamp === undefined);
    if (leftover === undefined) return false;
    const { metadata } = leftover;
    this.run(id, metadata.name, leftover, its.delete(WORK_STATUSES, metadata, metadata));
    return true;
  }

  /** Undefined if it is not known. */
  private liveOf(id: string, applier: Applier | undefined): KubeObject | 'absent' | undefined {
    const [seen, result] = [applier?.seen(id), applier?.result(id)];
    if (typeof seen === 'object') return seen;
    if (result === undefined) return undefined;
    const live = 'live' in result ? result.live : undefined;
    if (!live && seen === 'unseen' && result.state === 'failed' && result.reason !== 'Unreachable') return 'absent';
    return this.finalStatuses?.newest(id, live) ?? live;
  }

  private requestersOf(id: string): Map<string, Requesters> {
    const byWds = new Map<string, Requesters>();
    const requests = this.state.clearing ? [] : this.state.index.requestsFor(id);
    const reported = requests.filter(({ request }) => request.reported);
    for (const each of reported.sort((a, b) => compare(a.work.key, b.work.key))) {
      const wds = each.work.metadata.labels?.[WDS_LABEL] ?? '';
      const earlier = byWds.get(wds);
      byWds.set(wds, earlier ? [...earlier, each] : [each]);
    }
    return byWds;
  }

  /** With no `live`, as in an outage or once a finished Job has gone, the last status stands. */
  private update(name: string, stored: WorkStatus | undefined, requesters: Requesters, live?: KubeObject): boolean {
    const { its, name: namespace } = this.deps;
    const { id, desired } = requesters[0].request;
    const sourceRef = this.sourceRefOf(desired, live);
    const observed = live ? observationOf(desired, live) : stored?.metadata.annotations?.[OBSERVED];
    if (observed === undefined || (stored === undefined && sourceRef === undefined)) return false;
    const address = { namespace, name };
    const type = { apiVersion: apiVersionOf(WORK_STATUSES), kind: WORK_STATUSES.kind };
    const labels = labelsFor(stored, requesters);
    const ofWorks = { apiVersion: apiVersionOf(WORKS), kind: WORKS.kind };
    const ownerReferences = requesters.map(({ work }) => ({ ...ofWorks, name: work.key, uid: work.metadata.uid }));
    const marks = { labels, ownerReferences, annotations: { ...stored?.metadata.annotations, [OBSERVED]: observed } };
    const status = live === undefined ? stored?.status : isRecord(live.status) ? live.status : undefined;
    let sent: Promise<KubeObject>;
    if (stored === undefined) {
      sent = its.create(WORK_STATUSES, namespace, { ...type, metadata: { ...address, ...marks }, spec: { sourceRef } });
    } else if (sourceRef && stored.id !== id) {
      const metadata = { resourceVersion: stored.resourceVersion };
      sent = its.mergePatch(WORK_STATUSES, address, { metadata, spec: { sourceRef } });
    } else if (!isDeepStrictEqual(status, stored.status)) {
      // The status goes before the annotation. Otherwise the hub could take an earlier object's status for this one's.
      sent = its.replace(WORK_STATUSES, address, { ...type, metadata: stored.metadata, status }, 'status');
    } else if (!isDeepStrictEqual({ ...stored.metadata, ...marks }, stored.metadata)) {
      const { resourceVersion } = stored;
      const metadata = { ...marks, labels: { [SHARD_LABEL]: null, ...labels }, resourceVersion };
      sent = its.mergePatch(WORK_STATUSES, address, { metadata });
    } else {
      return false;
    }
    this.run(id, name, stored, sent);
    return true;
  }

  private sourceRefOf({ object }: DesiredObject, live: KubeObject | undefined): SourceRef | undefined {
    const { apiVersion, kind, name } = object;
    const resource = this.state.memberCatalog?.findKind(apiVersion, kind)?.resource;
    if (resource === undefined || live === undefined) return undefined;
    const version = versionOf(apiVersion);
    return { group: groupOf(apiVersion), version, resource, kind, namespace: live.metadata.namespace ?? '', name };
  }

  private run(id: string, name: string, stored: WorkStatus | undefined, sent: Promise<KubeObject | undefined>): void {
    const { name: namespace } = this.deps;
    const write = writeThrough(this.stored, { namespace, name }, stored, sent);
    this.queue.write(id, write, stored?.resourceVersion, (error) => this.reportRefusal(error));
  }

  /** Sends one Event for each HTTP status, since a refusal is likely to be the same for every object. */
  private reportRefusal(error: unknown): void {
    if (!(error instanceof ApiError) || ![403, 413, 422].includes(error.status)) return;
    const { status, message } = error;
    const { caches, its, name, telemetry } = this.deps;
    const object = caches.cluster(name);
    if (this.refusals.has(status) || typeof object === 'string') return;
    this.refusals.add(status);
    telemetry.notify({ client: its, of: CLUSTERS, object, type: 'Warning', reason: 'StatusNotReturned', message });
  }
}

/** The labels of the first work. Without a shard label, it reaches the replicas of all the policies that share it. */
function labelsFor(stored: WorkStatus | undefined, requesters: Requesters): Labels {
  const labels = { ...stored?.metadata.labels, ...requesters[0].work.metadata.labels };
  const shards = new Set(requesters.map(({ work }) => work.metadata.labels?.[SHARD_LABEL]));
  if (shards.size > 1 || shards.has(undefined)) delete labels[SHARD_LABEL];
  return labels;
}

function observationOf(desired: DesiredObject, live: KubeObject): string {
  const applied = appliedOf(live);
  // When a hub object is deleted and created again, only a Job's copy is replaced, so only its status names a UID.
  const uid = runsOnce(desired) && desired.strategy !== 'createOnly' ? applied?.uid : undefined;
  return observationText({ uid, hash: applied?.hash ?? '', generation: live.metadata.generation ?? 0 });
}

function nameFor(wds: string, id: string, { object: { kind, name } }: DesiredObject): string {
  const readable = `${kind}-${name}`.toLowerCase().replace(/[^a-z0-9]+/g, '-');
  return `${readable.slice(0, 100).replace(/-$/, '')}-${digest(`${wds} ${id}`, 16)}`;
}
