import type { Applier } from '../../apply/applier.js';
import type { Target } from '../../apply/target.js';
import type { FeedbackValue } from '../../model/work/wire.js';
import type { Io } from '../../runtime/behaviour.js';
import type { MemberWork, ObjectRequest } from './member-work.js';
import type { WorkIndex } from './work-index.js';

/** A feature's part in the status of a direct member's works. It runs in the member's actor, and may keep state. */
export interface MemberReporter {
  /** The object's works, or the result of applying it, may have changed. */
  update(id: string): void;
  /** What to store about the object in the work's status. It does no I/O. */
  feedback(work: MemberWork, request: ObjectRequest): readonly FeedbackValue[];
  stop(): void;
}

/** A connection to one member, as a reporter sees it. A new connection gets new reporters. */
export interface MemberHandle {
  readonly io: Io;
  readonly index: Pick<WorkIndex, 'ids' | 'requestsFor' | 'merge'>;
  readonly target: Target;
  readonly applier: Pick<Applier, 'paused' | 'result' | 'seen' | 'recheck'>;
  /** The object's feedback has changed. If that is urgent, it does not wait to share a write with other results. */
  changed(id: string, isUrgent: boolean): void;
}

export type MemberReporterFactory = (member: MemberHandle) => MemberReporter;
