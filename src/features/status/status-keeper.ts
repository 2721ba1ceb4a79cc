import type { KubeObject, ResourceType } from '../../api/object.js';
import type { Workplace } from '../../hub/workplace.js';
import { selectionKeys } from '../../model/wake-keys.js';
import type { Behaviour, Inspection } from '../../runtime/behaviour.js';
import { Requeue } from '../../runtime/requeue.js';
import { Combiner } from './combiner.js';
import { Returner } from './returner.js';
import { modeOf, statusRequestFor } from './status-request.js';
import { Subject } from './tracked-object.js';

export type StatusMessage =
  /** The hub object has changed. It is included if a watch brought it, and must otherwise be read. */
  | { readonly type: 'objectChanged'; readonly object: KubeObject | undefined }
  /** A policy, work, WorkStatus, collector or CombinedStatus that concerns the object has changed. */
  | { readonly type: 'inputChanged' };

/** Owns one hub object's status and its CombinedStatuses, whichever policies ask for them. */
export class StatusKeeper implements Behaviour<StatusMessage> {
  private readonly subject: Subject;
  private readonly returner: Returner;
  private readonly combiner: Combiner;
  private readonly requeue: Requeue;
  private told: string | undefined;

  constructor(private readonly at: Workplace) {
    this.subject = new Subject(at);
    this.returner = new Returner(at, this.subject);
    this.combiner = new Combiner(at, this.subject);
    this.requeue = new Requeue(at.io);
  }

  receive(message: StatusMessage): void {
    if (message.type !== 'objectChanged') return;
    if (message.object) this.subject.take(message.object);
    else this.subject.forget();
  }

  reconcile(): void {
    const { hub } = this.at;
    const { ref } = this.subject;
    const wish = statusRequestFor(hub, ref);
    // Not knowing is not absence: nothing is cleared for want of a list.
    if (wish === 'unknown') return this.requeue.on(selectionKeys(ref), hub.subjects.size);
    const needsReports = wish.qualified.length + wish.collections.length > 0;
    if (needsReports && !(hub.workStatuses.synced && hub.works.synced)) return;
    const object = this.subject.read();
    if (object === undefined) return;
    const type = hub.catalog.find(ref);
    if (object !== 'absent' && type) this.returner.reconcile(object, type, wish);
    this.combiner.reconcile(object, wish.collections);
    if (object !== 'absent' && type) this.tellOfTrouble(object, type);
  }

  inspect(): Inspection {
    const wish = statusRequestFor(this.at.hub, this.subject.ref);
    const { subject, returner, combiner } = this;
    const problems = [subject.task.error, returner.error, combiner.task.error].filter((error) => error !== undefined);
    if (wish === 'unknown') return { phase: 'waiting', state: { problems } };
    const busy = [subject, returner, combiner].some(({ task }) => task.running);
    const state = {
      status: modeOf(wish),
      clusters: wish.qualified,
      collectedFor: wish.collections.map(({ policy }) => policy),
      problems,
    };
    return { phase: problems.length > 0 ? 'failing' : busy ? 'writing' : 'idle', state };
  }

  stop(): void {
    this.subject.stopped = true;
  }

  /** The policies' actors may be on other replicas, so it is told on the object itself. */
  private tellOfTrouble({ metadata }: KubeObject, of: ResourceType): void {
    const { wds, telemetry } = this.at.hub;
    const message = this.returner.error ?? this.combiner.task.error;
    if (message !== undefined && message !== this.told) {
      telemetry.notify({ client: wds, of, object: metadata, type: 'Warning', reason: 'StatusNotReturned', message });
    }
    this.told = message;
  }
}
