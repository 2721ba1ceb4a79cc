import pLimit from 'p-limit';
import type { Logger } from 'pino';
import { timestampOf } from '../../api/conditions.js';
import { apiVersionOf } from '../../api/identity.js';
import type { KubeObject, ResourceType } from '../../api/object.js';
import { EVENTS } from '../../api/well-known.js';
import type { KubeClient } from '../../kube/client.js';
import { isConflict, messageOf } from '../../kube/errors.js';
import { digest, storable } from '../../util/text.js';

// A repeat within this time only raises the count, in one write at its end.
const MERGE_MS = 10_000;
const MOST_OPEN = 2_000;

/** Something that a user should know of an object. Never put an object's data in the message. */
export interface Notice {
  readonly client: KubeClient;
  readonly of: ResourceType;
  readonly object: { readonly name: string; readonly namespace?: string; readonly uid: string };
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
  /** Notices that differ in this are not merged, although their reason is the same. */
  readonly occasion?: string;
}

/** With the time at which it was recorded: a merged repeat is written late, and must not pass for newer than it is. */
type Dated = Notice & { readonly time: Date };

/** Writes Kubernetes Events: one for each object and reason, whichever replica records it, with a count. */
export class EventRecorder {
  /** Events that are being written or were just now, with the repeats that have come since. */
  private readonly open = new Map<string, { latest: Dated; repeats: number }>();
  private readonly inTurn = pLimit(1);
  private lastFailure = '';

  constructor(
    private readonly replica: string,
    private readonly log: Logger,
    private readonly mergeMs = MERGE_MS,
  ) {}

  record(notice: Notice): void {
    const { object, reason, occasion } = notice;
    const key = [object.uid, reason, occasion].filter(Boolean).join(' ');
    const readable = object.name.toLowerCase().replace(/[^a-z0-9]+/g, '-');
    const name = `${readable.slice(0, 100).replace(/^-|-$/g, '') || 'object'}.${digest(key, 16)}`;
    const latest = { ...notice, time: new Date() };
    const open = this.open.get(name);
    if (open) {
      Object.assign(open, { latest, repeats: open.repeats + 1 });
    } else if (this.open.size < MOST_OPEN) {
      this.open.set(name, { latest, repeats: 1 });
      this.flush(name);
    }
  }

  private flush(name: string): void {
    const open = this.open.get(name);
    if (open === undefined || open.repeats === 0 || open.latest.client.closed.aborted) {
      this.open.delete(name);
      return;
    }
    void this.inTurn(async () => {
      const { latest, repeats } = open;
      open.repeats = 0;
      await this.write(name, latest, repeats).then(
        () => (this.lastFailure = ''),
        (error: unknown) => this.noteFailure(error, latest),
      );
      setTimeout(() => this.flush(name), this.mergeMs).unref();
    });
  }

  private async write(name: string, notice: Dated, count: number): Promise<void> {
    const { client, of, object, type, reason, message, time } = notice;
    // Where `kubectl describe` looks for the Events of a cluster-scoped object.
    const at = { name, namespace: object.namespace || 'default' };
    const lastTimestamp = timestampOf(time);
    const latest = { message: storable(message), lastTimestamp, reportingInstance: this.replica.slice(0, 128) };
    const { uid, namespace } = object;
    const involvedObject = { apiVersion: apiVersionOf(of), kind: of.kind, name: object.name, namespace, uid };
    const source = { source: { component: 'bindery' }, reportingComponent: 'bindery' };
    const first = { metadata: at, involvedObject, type, reason, count, firstTimestamp: lastTimestamp };
    try {
      await client.create(EVENTS, at.namespace, { ...first, ...source, ...latest });
    } catch (error) {
      const stored = isConflict(error) && (await client.get<KubeObject & { count?: number }>(EVENTS, at));
      if (!stored) throw error;
      const metadata = { resourceVersion: stored.metadata.resourceVersion };
      await client.mergePatch(EVENTS, at, { metadata, ...latest, count: (stored.count ?? 1) + count });
    }
  }

  // The object's status says the same, so a lost Event is not tried again.
  private noteFailure(error: unknown, { client }: Notice): void {
    const kind = messageOf(error).replace(/^.*? on /, '');
    if (kind !== this.lastFailure && !client.closed.aborted) this.log.warn(`An Event is lost. ${messageOf(error)}`);
    this.lastFailure = kind;
  }
}
