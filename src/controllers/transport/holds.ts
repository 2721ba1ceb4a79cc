import { CLUSTERS } from '../../api/well-known.js';
import { writeThrough } from '../../cache/write-through.js';
import type { Destination, Hold, RemovalCause } from '../../model/gates.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { SelectedObject } from '../../model/resolution.js';
import type { Wait } from '../../model/wait.js';
import { wakeKey } from '../../model/wake-keys.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { Task } from '../../runtime/task.js';
import type { MailboxContext } from './work-planner.js';

const MOST_SHOWN = 3;

/** Asks the gates about one mailbox's objects, and remembers the additions and updates that they hold back. */
export class Holds {
  private readonly held = new Map<string, Hold>();
  private readonly task: Task;
  private destination: Destination | undefined;

  constructor(
    private readonly context: MailboxContext,
    private readonly cluster: string,
    onStored: () => void,
  ) {
    this.task = new Task(context.io, onStored);
  }

  get keys(): Iterable<string> {
    return this.held.keys();
  }

  get size(): number {
    return this.held.size;
  }

  /** False while it holds something and cannot yet say why. */
  get explained(): boolean {
    return this.task.error !== undefined || [...this.held.values()].every(({ state }) => state !== 'checking');
  }

  /** Failures come first, and the order is one that a restart repeats. */
  waits(): Wait[] {
    const { cluster, task } = this;
    const unstored = [...this.held.values()].map((hold): Hold =>
      hold.record && task.error !== undefined
        ? { ...hold, state: 'failed', message: `${hold.record.failed} ${task.error}` }
        : hold,
    );
    return waitsOf(cluster, unstored)
      .sort((a, b) => Number(b.failed) - Number(a.failed) || (a.message < b.message ? -1 : 1))
      .slice(0, MOST_SHOWN);
  }

  /** Call at the start of each pass over the mailbox. */
  refresh(): void {
    this.destination = undefined;
  }

  forget(key: string): void {
    this.held.delete(key);
  }

  admits({ object }: SelectedObject): boolean {
    const { caches, gates } = this.context;
    const isDelivered = caches.carriers(object.key, this.cluster).length > 0;
    return this.note(object, isDelivered ? undefined : gates.holdAdd(object, this.to));
  }

  admitsUpdate({ object }: SelectedObject): boolean {
    return this.note(object, this.context.gates.holdUpdate(object, this.to));
  }

  removalHold(entry: ManifestEntry, cause: RemovalCause): Hold | undefined {
    return this.context.gates.holdRemoval(entry, this.to, cause);
  }

  private get to(): Destination {
    const { policy } = this.context.wanted();
    if (this.destination?.policy !== policy) this.destination = { policy, cluster: this.cluster };
    return this.destination;
  }

  private note(object: ObjectInfo, hold: Hold | undefined): boolean {
    this.held.delete(object.key);
    if (hold === undefined) return true;
    this.held.set(object.key, hold);
    // Another policy's work may take the object there meanwhile.
    this.context.requeue.on([...hold.wakeOn, wakeKey.object(object)]);
    if (hold.record) this.store(hold.record);
    return false;
  }

  private store({ annotations, done }: NonNullable<Hold['record']>): void {
    const { caches, io } = this.context;
    const record = caches.cluster(this.cluster);
    if (typeof record === 'string' || !this.task.free) return;
    const sent = this.context.its.mergePatch(CLUSTERS, record, {
      metadata: { resourceVersion: record.resourceVersion, annotations },
    });
    this.task.run(writeThrough(caches.clusters, record, record, sent), () => io.note(done));
  }
}

/** What the policy's status shows of these holds: each message once. */
export function waitsOf(cluster: string, holds: readonly Hold[]): Wait[] {
  const waits = new Map<string, Wait>();
  for (const { state, message = '' } of holds) {
    if (state === 'waiting' || state === 'failed') waits.set(message, { cluster, message, failed: state === 'failed' });
  }
  return [...waits.values()];
}
