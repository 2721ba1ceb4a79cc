import { refOfKey, type ObjectRef } from '../../api/identity.js';
import type { KubeObject } from '../../api/object.js';
import type { Workplace } from '../../hub/workplace.js';
import { compareRevisions } from '../../kube/revision.js';
import type { WorkStatus } from '../../model/status/work-status.js';
import { Task } from '../../runtime/task.js';

/** The hub object that a status actor is about. The caches hold its metadata only, so this keeps the whole. */
export class Subject {
  readonly ref: ObjectRef;
  readonly task: Task;
  stopped = false;
  private copy: KubeObject | 'absent' | undefined;
  private forgotten = 0;

  constructor(private readonly at: Workplace) {
    this.ref = refOfKey(at.name);
    this.task = new Task(at.io);
  }

  /** Undefined until it has been read. */
  read(): KubeObject | 'absent' | undefined {
    const { hub } = this.at;
    if (hub.object(this.ref) === 'absent') return 'absent';
    if (this.copy === undefined && this.task.free) {
      const { forgotten } = this;
      this.task.run(hub.verifier.wds.getWorkload(this.ref, hub.catalog, { bulk: true }), (found) => {
        // It changed while it was being read.
        if (forgotten !== this.forgotten) return;
        if (found) this.take(found);
        else this.copy ??= 'absent';
      });
    }
    return this.copy;
  }

  take(object: KubeObject): void {
    const held = typeof this.copy === 'object' ? this.copy.metadata.resourceVersion : '0';
    if (compareRevisions(object.metadata.resourceVersion, held) > 0) this.copy = object;
  }

  forget(): void {
    this.copy = undefined;
    this.forgotten += 1;
  }

  /** None if the member's copy is of an earlier object of this name, such as a Job that is about to run again. */
  reportFrom(cluster: string, { metadata }: KubeObject): WorkStatus | undefined {
    const report = this.at.hub.workStatuses.reportFor(this.ref.key, cluster);
    const uid = report?.observation?.uid;
    return uid && uid !== metadata.uid ? undefined : report;
  }

  /** Status shares a few connections, so that it never holds up a delivery. */
  inTurn<T>(write: () => Promise<T>): Promise<T> {
    return this.at.hub.statusWrites(() => (this.stopped ? Promise.reject(new Error('Stopped')) : write()));
  }
}
