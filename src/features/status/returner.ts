import { describe, typeKey } from '../../api/identity.js';
import { COUNT_LABEL, MULTI_LABEL, SINGLETON_LABEL } from '../../api/marks.js';
import type { KubeObject } from '../../api/object.js';
import { CRDS, NAMESPACES } from '../../api/well-known.js';
import type { Workplace } from '../../hub/workplace.js';
import type { ServedType } from '../../kube/discovery.js';
import { ApiError, isConflict, isNotFound, messageOf } from '../../kube/errors.js';
import type { Status } from '../../model/status/work-status.js';
import { LostRace, Task } from '../../runtime/task.js';
import { canonicalJson, isRecord } from '../../util/json.js';
import { someOf } from '../../util/text.js';
import { aggregate, hidesRollout } from './aggregate.js';
import { Freshness, withoutUndatedSuccess } from './freshness.js';
import { writeAccepted } from './refusals.js';
import { sameStatus } from './same-status.js';
import { modeOf, type StatusRequest } from './status-request.js';
import type { Subject } from './tracked-object.js';

// The hub's own API server acts on the status of these.
const KEEP_THEIR_STATUS = [typeKey(NAMESPACES), typeKey(CRDS), 'resourcequotas'];
const STARTS_ONCE = ['jobs.batch', 'pods'];
const FREE_REWRITES = 3;
const CALM_MS = 30_000;

/** The last status that was sent, so that one which the server stores differently is not sent for ever. */
interface Sent {
  readonly wanted: string;
  /** What the server made of it. */
  readonly stored: string;
  readonly at: number;
  /** How often in a row somebody else has replaced it. */
  readonly rewrites: number;
}

/** Writes one hub object's status, and the labels that go with it. */
export class Returner {
  readonly task: Task;
  private freshness: Freshness | undefined;
  private sent: Sent | undefined;
  /** When the newest report came, and the newest that is already accounted for. */
  private readonly heard = { latest: 0, weighed: performance.now() };
  private readonly truce: Task;
  /** The UID of an object whose status the server will not let go of, such as a finished Job. */
  private unclearable: string | undefined;
  /** What the hub refused of the status that was written last. */
  private omission: string | undefined;

  constructor(
    private readonly at: Workplace,
    private readonly subject: Subject,
  ) {
    this.task = new Task(at.io);
    this.truce = new Task(at.io);
  }

  get error(): string | undefined {
    const calm = performance.now() - (this.sent?.at ?? 0) >= CALM_MS;
    return this.task.error ?? (calm ? undefined : this.truce.error) ?? this.omission;
  }

  /** The mark goes on before a status is written and comes off after it is cleared, so that none is ever forgotten. */
  reconcile(object: KubeObject, type: ServedType, wish: StatusRequest): void {
    if (!this.task.free) return;
    const mode = KEEP_THEIR_STATUS.includes(typeKey(type)) ? 'cleared' : modeOf(wish);
    const labels = object.metadata.labels ?? {};
    const marked = SINGLETON_LABEL in labels || MULTI_LABEL in labels;
    const builtIn = !this.at.hub.hasCrd(type);
    const wanted = mode === 'cleared' ? undefined : this.statusFor(object, wish, marked, builtIn);
    if (marked && wanted === undefined && !KEEP_THEIR_STATUS.includes(typeKey(type))) {
      const cleared = this.unclearable === object.metadata.uid || this.isStored(object, {}, builtIn);
      if (!cleared) return this.clear(object, type);
    }
    const marks = {
      [COUNT_LABEL]: wish.singleton.length > 0 ? String(wish.qualified.length) : null,
      [SINGLETON_LABEL]: wanted && mode === 'copied' ? 'true' : null,
      [MULTI_LABEL]: wanted && mode === 'aggregated' ? 'true' : null,
    };
    if (Object.entries(marks).some(([key, value]) => (labels[key] ?? null) !== value)) {
      return this.label(object, type, marks);
    }
    if (wanted && !this.isStored(object, wanted, builtIn)) this.write(object, type, wanted);
    else this.rest();
  }

  private rest(): void {
    this.task.reset();
    this.heard.weighed = Math.max(this.heard.weighed, this.heard.latest);
  }

  /** Undefined while no cluster has a status to give. */
  private statusFor(
    object: KubeObject,
    { qualified }: StatusRequest,
    marked: boolean,
    builtIn: boolean,
  ): Status | undefined {
    const { ref } = this.subject;
    const reports = qualified.map((cluster) => this.subject.reportFrom(cluster, object));
    this.heard.latest = reports.reduce((latest, report) => Math.max(latest, report?.heardAt ?? 0), 0);
    const statuses = reports.map((report) => report?.status);
    if (statuses.every((status) => status === undefined)) return undefined;
    const [only = {}] = statuses;
    const status =
      statuses.length > 1 || (STARTS_ONCE.includes(typeKey(ref)) && hasMoved(object, only))
        ? aggregate(object, statuses)
        : only;
    if (!this.freshness?.isFor(object)) {
      const start = this.freshness ? 'edited' : marked ? 'inherited' : 'new';
      this.freshness = new Freshness(this.at, ref, object, start);
    }
    const withheld = statuses.length > 1 && hidesRollout(object, status, statuses);
    const translated = this.freshness.translate(status, object, reports, withheld);
    return builtIn ? withoutUndatedSuccess(translated) : translated;
  }

  private isStored(object: KubeObject, wanted: Status, builtIn: boolean): boolean {
    if (sameStatus(object.status, wanted, builtIn)) {
      this.omission = undefined;
      return true;
    }
    return this.sent?.wanted === canonicalJson(wanted) && this.sent.stored === canonicalJson(object.status ?? {});
  }

  private label(object: KubeObject, type: ServedType, labels: object): void {
    const { hub } = this.at;
    const { resourceVersion } = object.metadata;
    const send = (): Promise<KubeObject> =>
      hub.wds.mergePatch(type, object.metadata, { metadata: { resourceVersion, labels } });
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
      this.at.io.note(written === object ? 'The server does not let its status be cleared' : 'Cleared its status');
    });
  }

  private write(object: KubeObject, type: ServedType, wanted: Status): void {
    const { sent, truce } = this;
    const replaced = sent !== undefined && sent.stored !== canonicalJson(object.status ?? {});
    const rewrites = replaced && performance.now() - sent.at < CALM_MS ? sent.rewrites + 1 : 0;
    if (!truce.free) return;
    if (rewrites === 0) truce.reset();
    if (rewrites > FREE_REWRITES) {
      truce.backOff(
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
      if (this.heard.latest > this.heard.weighed) this.at.hub.telemetry.took('status', this.heard.latest);
      this.rest();
      this.at.io.note('Wrote its status');
    });
  }

  private remember(wanted: Status, { status }: KubeObject, rewrites: number): void {
    this.sent = { wanted: canonicalJson(wanted), stored: canonicalJson(status ?? {}), at: performance.now(), rewrites };
  }

  private patchStatus({ metadata }: KubeObject, type: ServedType, status: Status | null): Promise<KubeObject> {
    // Without the subresource this very write raises the generation, which the status must then not lag behind.
    const value = type.hasStatus || status === null ? status : advanced(status, metadata.generation);
    const operations = [
      { op: 'replace', path: '/metadata/resourceVersion', value: metadata.resourceVersion },
      { op: 'add', path: '/status', value },
    ];
    return this.at.hub.wds.jsonPatch(type, metadata, operations, type.hasStatus ? 'status' : undefined);
  }

  private run(send: () => Promise<KubeObject>, verb: string, done: (written: KubeObject) => void): void {
    const { subject } = this;
    const written = subject.inTurn(send).catch((error: unknown) => {
      if (isConflict(error) || isNotFound(error)) throw new LostRace(undefined);
      const fix = error instanceof ApiError && error.status === 403 ? ' Grant Bindery patch on it and its status.' : '';
      throw new Error(`Cannot ${verb} ${this.shown}: ${messageOf(error)}${fix}`);
    });
    this.task.run(
      written,
      (object) => {
        subject.take(object);
        done(object);
      },
      (error) => error instanceof LostRace && subject.forget(),
    );
  }

  private get shown(): string {
    return describe(this.subject.ref);
  }
}

/** The server lets no Job or Pod start twice, so one that has changed clusters cannot simply be copied. */
function hasMoved({ status }: KubeObject, reported: Status): boolean {
  const startTime = isRecord(status) ? status.startTime : undefined;
  return startTime !== undefined && startTime !== reported.startTime;
}

function advanced(status: Status, generation = 0): Status {
  const reconcile = <T>(holder: T): T =>
    (holder as Status | null)?.observedGeneration === generation
      ? { ...holder, observedGeneration: generation + 1 }
      : holder;
  const { conditions } = status;
  return { ...reconcile(status), ...(Array.isArray(conditions) && { conditions: conditions.map(reconcile) }) };
}
