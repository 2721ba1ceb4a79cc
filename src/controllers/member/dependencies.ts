import type { CacheReader } from '../../cache/caches.js';
import type { FleetFacts } from '../../model/facts.js';
import type { Hold } from '../../model/gates.js';
import type { Named } from '../../model/object-id.js';
import type { ActorContext } from '../../runtime/behaviour.js';
import type { Services } from '../services.js';
import type { MemberReporterFactory } from './member-reporter.js';
import type { MemberWork } from './member-work.js';

/** `name` is that of the member's ManagedCluster, and of its mailbox namespace. */
export interface MemberDependencies extends ActorContext, Omit<Services, 'wds' | 'log'> {
  readonly caches: FleetFacts & CacheReader<'catalog' | 'clusters' | 'crds' | 'delivers' | 'partition'>;
  readonly memberGates: readonly MemberGate[];
  readonly memberReporters: readonly MemberReporterFactory[];
}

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
