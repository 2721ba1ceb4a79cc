import type { KubeClient } from '../../kube/client.js';
import type { AuditEntry } from './audit.js';
import type { Notice } from './events.js';

/** In order, the time from: a change to its Binding, and to its work; a work to the member; a WorkStatus to the hub. */
export type Stage = 'resolve' | 'wrap' | 'apply' | 'status';

/** Where the controllers report what they have done. Nothing here can fail, or make its caller wait. */
export interface Telemetry {
  /** `since` is a `performance.now()`. */
  took(stage: Stage, since: number): void;
  /** Counts the client's requests from now on. */
  meter(client: KubeClient, server: 'wds' | 'its' | 'member' | 'target'): void;
  /** So many objects were tested against one policy, to keep its selection up to date. */
  matched(objects: number): void;
  restarted(actorKind: string): void;
  notify(notice: Notice): void;
  audit(entry: AuditEntry): void;
}
