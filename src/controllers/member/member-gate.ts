import type { Hold } from '../../model/gates.js';
import type { Named } from '../../model/object-id.js';
import type { MemberWork } from './member-work.js';

/** For a feature whose works must leave a direct member in some order. */
export interface MemberGate {
  /** Asked before an object that `work` has dropped is deleted. */
  holdDelete(id: string, work: MemberWork, mailbox: MailboxView): Hold | undefined;
  /** Whether an object that waits for its finalizers must stay in the work's inventory until it is gone. */
  awaitsFinalizers(object: Named, work: MemberWork, cluster: string): boolean;
}

export interface MailboxView {
  readonly cluster: string;
  readonly works: ReadonlyMap<string, MemberWork>;
  /** Everything is to go, whatever the works say. */
  readonly clearing: boolean;
}
