import { describe, typeKey } from '../../api/identity.js';
import { COUNT_LABEL, MULTI_LABEL, SINGLETON_LABEL } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import { CRDS, NAMESPACES } from '../../api/well-known.js';
import type { ServedType } from '../../kube/discovery.js';
import { ApiError, isConflict, isNotFound, messageOf } from '../../kube/errors.js';
import type { Status } from '../../model/status/work-status.js';
import { LostRace, Task } from '../../runtime/task.js';
import { canonicalJson } from '../../util/json.js';
import { someOf } from '../../util/text.js';
import { aggregate, hidesRollout } from './aggregate.js';
import { recordAt } from './aggregate-values.js';
import type { StatusDependencies } from './dependencies.js';
import { Freshness, withoutUndatedSuccess } from './freshness.js';
import { writeAccepted } from './refusals.js';
import { sameStatus } from './same-status.js';
import { modeOf, type StatusRequest } from './status-request.js';
import type { TrackedObject } from './tracked-object.js';

// The hub's own API server acts on the status of these.
const KEEP_THEIR_STATUS = [typeKey(NAMESPACES), typeKey(CRDS), 'resourcequotas'];
const STARTS_ONCE = ['jobs.batch', 'pods'];
const FREE_REWRITES = 3;
const REWRITE_WINDOW_MS = 30_000;

/** The last status that was sent, so that one which the server stores differently is not sent for ever. */
interface Sent {
  readonly wanted: string;
  /** What the server made of it. */
  readonly stored: string;
  readonly sentAt: number;
  /** How often in a row somebody else has replaced it. */
  readonly rewrites: number;
}

/** Writes one hub object's status, and the labels that go with it. */
export class StatusWriter {
  readonly task: Task;
  private freshness: Freshness | undefined;
  private sent: Sent | undefined;
  /** For the latency metric: when the newest report came, and the newest one that is already measured. */
  private readonly reportTimes = { latest: 0, measured: performance.now() };
  /** Slows the writes down while something else keeps replacing the status. */
  private readonly repairBackoff: Task;
  /** The UID of an object whose status the server will not let go of, such as a finished Job. */
  private unclearable: string | undefined;
  /** What the hub refused of the status that was written last. */
  private omission: string | undefined;

  constructor(
    private readonly deps: StatusDependencies,
    private readonly tracked: TrackedObject,
  ) {
    this.task = new Task(deps.io);
    this.repairBackoff = new Task(deps.io);
  }

  get error(): string | undefined {
    const isQuiet = performance.now() - (this.sent?.sentAt ?? 0) >= REWRITE_WINDOW_MS;
    return this.task.error ?? (isQuiet ? undefined : this.repairBackoff.error) ?? this.omission;
  }

  /**
   * The label goes on before a status is written, and comes off after it is cleared. So after a crash between the two
   * writes, the label still shows the next replica which status it has to clear.
   */
  reconcile(object: KubeObject, type: ServedType, request: StatusRequest): void {
    if (!this.task.free) return;
    const keepsItsStatus = KEEP_THEIR_STATUS.includes(typeKey(type));
    const mode = keepsItsStatus ? 'cleared' : modeOf(request);
    const labels = object.metadata.labels ?? {};
    const marked = SINGLETON_LABEL in labels || MULTI_LABEL in labels;
    const builtIn = !this.deps.caches.hasCrd(type);
    const reported = mode === 'cleared' ? undefined : this.statusFor(object, request, marked);
    const wanted = reported && builtIn ? withoutUndatedSuccess(reported) : reported;
    if (marked && wanted === undefined && !keepsItsStatus) {
      const cleared = this.unclearable === object.metadata.uid || this.isStored(object, {}, builtIn);
      if (!cleared) return this.clear(object, type);
    }
    const marks = {
      [COUNT_LABEL]: request.singleton.length > 0 ? String(request.qualified.length) : null,
      [SINGLETON_LABEL]: wanted && mode === 'copied' ? 'true' : null,
      [MULTI_LABEL]: wanted && mode === 'aggregated' ? 'true' : null,
    };
    if (Object.entries(marks).some(([key, value]) => (labels[key] ?? null) !== value)) {
      return this.label(object, type, marks);
    }
    if (wanted && !this.isStored(object, wanted, builtIn)) this.write(object, type, wanted);
    else this.markSynced();
  }

  private markSynced(): void {
    this.task.reset();
    this.reportTimes.measured = Math.max(this.reportTimes.measured, this.reportTimes.latest);
  }

  /** Undefined while no cluster has a status to give. */
  private statusFor(object: KubeObject, { qualified }: StatusRequest, marked: boolean): Status | undefined {
    const { ref } = this.tracked;
    const reports = qualified.map((cluster) => this.tracked.reportFrom(cluster, object));
    this.reportTimes.latest = reports.reduce((latest, report) => Math.max(latest, report?.receivedAt ?? 0), 0);
    const statuses = reports.map((report) => report?.status);
    if (statuses.every((status) => status === undefined)) return undefined;
    const [only = {}] = statuses;
    const needsMerge = statuses.length > 1 || (STARTS_ONCE.includes(typeKey(ref)) && hasMoved(object, only));
    const status = needsMerge ? aggregate(object, statuses) : only;
    if (!this.freshness?.isFor(object)) {
      const start = this.freshness ? 'edited' : marked ? 'inherited' : 'new';
      this.freshness = new Freshness(this.deps, ref, object, start);
    }
    const withheld = statuses.length > 1 && hidesRollout(object, status, statuses);
    return this.freshness.translate(status, object, reports, withheld);
  }

  private isStored(object: KubeObject, wanted: Status, builtIn: boolean): boolean {
    if (sameStatus(object.status, wanted, builtIn)) {
      this.omission = undefined;
      return true;
    }
    return this.sent?.wanted === canonicalJson(wanted) && this.sent.stored === canonicalJson(object.status ?? {});
  }

  private label(object: KubeObject, type: ServedType, labels: object): void {
    const { resourceVersion } = object.metadata;
    const patch = { metadata: { resourceVersion, labels } };
    const send = (): Promise<KubeObject> => this.deps.wds.mergePatch(type, object.metadata, patch);
    this.run(send, 'label', (written) => {
      if (written.metadata.resourceVersion !== resourceVersion) return;
      this.task.backOff(`The server drops the status labels of ${this.shown}. Look for a mutating webhook.`);
    });
  }

  private clear(object: KubeObject, type: ServedType): void {
    const send = (): Promise<KubeObject> =>
      this.patchStatus(object, type, {}).catch((error: unknown) => {
        if (!(error instanceof ApiError && error.status === 422)) throw error;
        this.unclearable = object.metadata.uid;
        return object;
      });
    this.run(send, 'clear the status of', (written) => {
      this.remember({}, written, 0);
      this.omission = undefined;
      this.deps.io.note(written === object ? 'The server does not let its status be cleared' : 'Cleared its status');
    });
  }

  private write(object: KubeObject, type: ServedType, wanted: Status): void {
    const { sent, repairBackoff } = this;
    const replaced = sent !== undefined && sent.stored !== canonicalJson(object.status ?? {});
    const rewrites = replaced && performance.now() - sent.sentAt < REWRITE_WINDOW_MS ? sent.rewrites + 1 : 0;
    if (!repairBackoff.free) return;
    if (rewrites === 0) repairBackoff.reset();
    if (rewrites > FREE_REWRITES) {
      repairBackoff.backOff(
        `Something else on the hub keeps writing the status of ${this.shown}. ` +
          'Turn that controller off on the hub, or use a StatusCollector instead.',
      );
    }
    let refused: readonly string[] = [];
    const send = async (): Promise<KubeObject> => {
      const accepted = await writeAccepted(object, wanted, (status) => this.patchStatus(object, type, status));
      refused = accepted.refused;
      return accepted.written;
    };
    this.run(send, 'write the status of', (written) => {
      this.unclearable = undefined;
      this.omission =
        refused.length === 0
          ? undefined
          : `The hub refuses ${someOf(refused)} of ${this.shown} as reported, so that is left out of its status. ` +
            'Give the hub the version of the type that the members have, or read it with a StatusCollector.';
      // The generation that this write made inherits what was proven.
      if (written.metadata.generation !== object.metadata.generation) this.freshness = undefined;
      this.remember(wanted, written, rewrites);
      const { latest, measured } = this.reportTimes;
      if (latest > measured) this.deps.telemetry.took('status', latest);
      this.markSynced();
      this.deps.io.note('Wrote its status');
    });
  }

  private remember(wanted: Status, { status }: KubeObject, rewrites: number): void {
    const stored = canonicalJson(status ?? {});
    this.sent = { wanted: canonicalJson(wanted), stored, sentAt: performance.now(), rewrites };
  }

  private patchStatus({ metadata }: KubeObject, type: ServedType, status: Status | null): Promise<KubeObject> {
    // Without the subresource this very write raises the generation, which the status must then not lag behind.
    const value = type.hasStatus || status === null ? status : advanced(status, metadata.generation);
    const operations = [
      { op: 'replace', path: '/metadata/resourceVersion', value: metadata.resourceVersion },
      { op: 'add', path: '/status', value },
    ];
    return this.deps.wds.jsonPatch(type, metadata, operations, type.hasStatus ? 'status' : undefined);
  }

  private run(send: () => Promise<KubeObject>, verb: string, done: (written: KubeObject) => void): void {
    const { tracked } = this;
    const written = tracked.limited(send).catch((error: unknown) => {
      if (isConflict(error) || isNotFound(error)) throw new LostRace(undefined);
      const fix = error instanceof ApiError && error.status === 403 ? ' Grant Bindery patch on it and its status.' : '';
      throw new Error(`Cannot ${verb} ${this.shown}: ${messageOf(error)}${fix}`);
    });
    const onWritten = (object: KubeObject): void => {
      tracked.observe(object);
      done(object);
    };
    this.task.run(written, onWritten, (error) => error instanceof LostRace && tracked.invalidate());
  }

  private get shown(): string {
    return describe(this.tracked.ref);
  }
}

/** The server lets no Job or Pod start twice, so one that has changed clusters cannot simply be copied. */
function hasMoved(object: KubeObject, reported: Status): boolean {
  const { startTime } = recordAt(object, 'status');
  return startTime !== undefined && startTime !== reported.startTime;
}

/** Moves each `observedGeneration` that is current on to the next generation. */
function advanced(status: Status, generation = 0): Status {
  const raise = <T>(holder: T): T =>
    (holder as Status | null)?.observedGeneration === generation
      ? { ...holder, observedGeneration: generation + 1 }
      : holder;
  const { conditions } = status;
  return { ...raise(status), ...(Array.isArray(conditions) && { conditions: conditions.map(raise) }) };
}
