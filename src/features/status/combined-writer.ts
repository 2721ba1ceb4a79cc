import { isDeepStrictEqual } from 'node:util';
import { apiVersionOf } from '../../api/identity.js';
import { LAST_APPLIED, STATUS_LABELS, SUBJECT } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import { COMBINED, REPORT_NAMESPACE } from '../../api/well-known.js';
import { createWithNamespace, writeThrough } from '../../cache/write-through.js';
import { isSecret } from '../../model/object-info.js';
import { isCurrent } from '../../model/status/currency.js';
import type { Status, WorkStatus } from '../../model/status/work-status.js';
import { without } from '../../model/strip/fields.js';
import { Task } from '../../runtime/task.js';
import { Expected } from '../../stages/render/expected.js';
import { obtain } from '../../util/collections.js';
import type { Fields } from '../../util/json.js';
import { isConditionList } from './aggregate-values.js';
import { hashOfResults, labelsFor, type Combined } from './caches.js';
import type { Collector, Result, Row } from './collect/collector.js';
import type { StatusDependencies } from './dependencies.js';
import type { CollectorRequest } from './status-request.js';
import type { TrackedObject } from './tracked-object.js';

const NEVER = new Date(0);

/** A row, and what it was computed from. */
interface KnownRow {
  readonly report: WorkStatus | undefined;
  readonly obj: Fields | undefined;
  /** For a stale report, the hub object's generation. */
  readonly staleAt: number | undefined;
  readonly row: Row;
}

/** Keeps the CombinedStatuses of one object. A report costs the evaluation of its own row alone. */
export class CombinedWriter {
  readonly task: Task;
  private readonly rows = new WeakMap<Collector, Map<string, KnownRow>>();
  private visible: { of: KubeObject; obj: Fields } | undefined;
  private lastWritten = '';
  private readonly expected: Expected;
  private readonly namespace: string;

  constructor(
    private readonly deps: StatusDependencies,
    private readonly tracked: TrackedObject,
  ) {
    this.task = new Task(deps.io);
    this.expected = new Expected(deps.caches, tracked.ref);
    this.namespace = tracked.ref.namespace || REPORT_NAMESPACE;
  }

  reconcile(object: KubeObject | 'absent', requests: readonly CollectorRequest[]): void {
    const { collectors, combined } = this.deps;
    if (!this.task.free || !combined.synced || !collectors.synced) return;
    const unwanted = new Set(combined.byObject.get(this.tracked.ref.key));
    // Starts after the one written last, so that a result which keeps changing cannot starve the others.
    const turn = requests.findIndex(({ policy }) => policy === this.lastWritten) + 1;
    for (const request of [...requests.slice(turn), ...requests.slice(0, turn)]) {
      if (object === 'absent') break;
      const results = this.resultsFor(object, request);
      if (results === undefined) return;
      if (results.length === 0) continue;
      const name = `${object.metadata.uid}.${request.policyUid}`;
      const stored = combined.items.get(`${this.namespace}/${name}`);
      if (stored) unwanted.delete(stored);
      if (this.write(name, stored, request.policy, results)) return;
    }
    const leftover = [...unwanted].find(({ metadata }) => metadata.deletionTimestamp === undefined);
    if (leftover) this.delete(leftover);
    else this.task.reset();
  }

  /** Undefined if the turn ended first; the rows so far are kept for the next. */
  private resultsFor(object: KubeObject, { collectors: names, clusters }: CollectorRequest): Result[] | undefined {
    const { caches, collectors, io } = this.deps;
    const results: Result[] = [];
    for (const name of names) {
      const collector = collectors.compiled.get(name);
      if (collector === undefined || collector.errors.length > 0) continue;
      const known = obtain(this.rows, collector, () => new Map<string, KnownRow>());
      const obj = collector.readsObject ? this.visibleOf(object) : undefined;
      const rows = new Map<string, Row>();
      for (const cluster of clusters) {
        const report = this.tracked.reportFrom(cluster, object);
        const old = known.get(cluster);
        const isFresh = report && this.expected.carriers(cluster, object).some((carried) => isCurrent(report, carried));
        const staleAt = isFresh ? undefined : (object.metadata.generation ?? 0);
        const current = old !== undefined && old.report === report && old.obj === obj && old.staleAt === staleAt;
        if (!current) known.delete(cluster);
        rows.set(cluster, obtain(known, cluster, () => evaluate(collector, cluster, { report, obj, staleAt })).row);
        if (!current && io.yields()) return undefined;
      }
      for (const cluster of known.size > rows.size ? known.keys() : []) {
        if (caches.cluster(cluster) === 'absent' && !rows.has(cluster)) known.delete(cluster);
      }
      results.push(collector.combine(rows));
    }
    return results;
  }

  /** What a query sees as `obj`. A write of the status leaves the instance the same, so no row is evaluated again. */
  private visibleOf(object: KubeObject): Fields {
    if (this.visible?.of === object) return this.visible.obj;
    const { labels, annotations } = object.metadata;
    const secret = isSecret(this.tracked.ref);
    const metadata = {
      ...without(object.metadata, ['managedFields', 'resourceVersion']),
      ...(labels && { labels: without(labels, STATUS_LABELS) }),
      // Several tools keep a copy of the whole object in an annotation.
      ...(annotations && { annotations: secret ? {} : without(annotations, [LAST_APPLIED]) }),
    };
    const hidden = secret ? ['status', 'data', 'stringData'] : ['status'];
    const obj = { ...without(object, hidden), metadata };
    const earlier = this.visible?.obj;
    this.visible = { of: object, obj: earlier && isDeepStrictEqual(obj, earlier) ? earlier : obj };
    return this.visible.obj;
  }

  /** False if it is stored as it should be. */
  private write(name: string, stored: Combined | undefined, policy: string, results: readonly Result[]): boolean {
    const { wds, combined, io } = this.deps;
    const { ref } = this.tracked;
    const id = { namespace: this.namespace, name };
    const labels = { ...stored?.metadata.labels, ...labelsFor(ref, policy) };
    const hash = hashOfResults(results);
    const same = stored?.resultsHash === hash && stored.objectKey === ref.key;
    if (same && isDeepStrictEqual(labels, stored.metadata.labels)) return false;
    const annotations = { ...stored?.metadata.annotations, [SUBJECT]: ref.key };
    // An empty entry turns field tracking off, which halves the cost of replacing a large object.
    const metadata = { ...stored?.metadata, ...id, labels, annotations, managedFields: stored && [{}] };
    const body = { apiVersion: apiVersionOf(COMBINED), kind: COMBINED.kind, metadata, results };
    const sent = this.tracked.limited(() => {
      if (stored) return wds.replace(COMBINED, id, body);
      if (ref.namespace) return wds.create(COMBINED, id.namespace, body);
      return createWithNamespace(wds, COMBINED, id.namespace, body);
    });
    this.lastWritten = policy;
    this.task.run(writeThrough(combined, id, stored, sent), (written) => {
      if (hashOfResults(written?.results) === hash) io.note(`Wrote its CombinedStatus for policy ${policy}`);
      else this.task.backOff(`The server changed CombinedStatus ${id.name} as it stored it. Look for a webhook.`);
    });
    return true;
  }

  private delete(leftover: Combined): void {
    const { wds, combined, io } = this.deps;
    const { metadata } = leftover;
    const sent = this.tracked.limited(() => wds.delete(COMBINED, metadata, metadata));
    const note = `Deleted CombinedStatus ${leftover.key}, which no policy asks for`;
    this.task.run(writeThrough(combined, metadata, leftover, sent), () => io.note(note));
  }
}

function evaluate(collector: Collector, name: string, inputs: Omit<KnownRow, 'row'>): KnownRow {
  const { report, obj = {}, staleAt } = inputs;
  const status = report?.status ?? {};
  const row = collector.row({
    inventory: { name },
    obj,
    returned: { status: staleAt === undefined ? status : withOlderGeneration(status, staleAt) },
    propagation: { lastReturnedUpdateTimestamp: report?.updatedAt ?? NEVER, stale: staleAt !== undefined },
  });
  return { ...inputs, row };
}

/** A query that compares `observedGeneration` with the hub object's generation must not find a stale status current. */
function withOlderGeneration(status: Status, generation: number): Status {
  const lower = (holder: Status): Status =>
    generation > 0 && Number(holder.observedGeneration) >= generation
      ? { ...holder, observedGeneration: generation - 1 }
      : holder;
  const { conditions } = status;
  return { ...lower(status), ...(isConditionList(conditions) && { conditions: conditions.map(lower) }) };
}
