import type { CacheReader } from '../../cache/caches.js';
import type { FleetFacts } from '../../model/facts.js';
import type { ActorContext } from '../../runtime/behaviour.js';
import type { Services } from '../services.js';
import type { MemberGate } from './member-gate.js';

/** `name` is that of the member's ManagedCluster, and of its mailbox namespace. */
export interface MemberDependencies extends ActorContext, Omit<Services, 'wds' | 'log'> {
  readonly caches: FleetFacts & CacheReader<'catalog' | 'clusters' | 'crds' | 'delivers' | 'workStatuses'>;
  readonly memberGates: readonly MemberGate[];
}
