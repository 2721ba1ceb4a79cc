import type { CacheReader } from '../../cache/caches.js';
import type { Services } from '../../controllers/services.js';
import type { FleetFacts } from '../../model/facts.js';
import type { ActorContext } from '../../runtime/behaviour.js';
import type { FleetCaches } from './fleet.js';

export interface RolloutDependencies extends ActorContext, Pick<Services, 'wds' | 'its' | 'telemetry' | 'verifier'> {
  readonly caches: FleetCaches &
    CacheReader<keyof FleetFacts | 'rollouts' | 'policies' | 'policyIndex' | 'clusters' | 'destinationsOf'>;
  /** Call when a cluster may have come to hold its target. */
  onProgress(): void;
  /** Tells why the rollout stands still, if the hub refuses its reads or its writes, and when that has ended. */
  onProblem(problem: string | undefined): void;
}
