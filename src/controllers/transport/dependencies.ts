import type { CacheReader } from '../../cache/caches.js';
import type { FleetFacts } from '../../model/facts.js';
import type { TransportReport } from '../../model/resolution.js';
import type { ShardContext } from '../../runtime/behaviour.js';
import type { Services } from '../services.js';

/** All that a transport actor is given. */
export interface TransportDependencies
  extends ShardContext, Pick<Services, 'wds' | 'its' | 'settings' | 'identity' | 'telemetry' | 'verifier' | 'gates'> {
  readonly caches: CacheReader<
    | keyof FleetFacts
    | 'works'
    | 'partition'
    | 'wantingCarriers'
    | 'featureWorks'
    | 'workStatuses'
    | 'policies'
    | 'bindings'
    | 'clusters'
    | 'crds'
    | 'envelopes'
    | 'cacheOf'
    | 'namespaces'
    | 'delivers'
    | 'transforms'
    | 'properties'
    | 'overrides'
    | 'profiles'
    | 'rollouts'
    | 'revisions'
    | 'policyIndex'
    | 'followedAs'
    | 'catchUp'
  >;
  onReport(report: TransportReport): void;
}
