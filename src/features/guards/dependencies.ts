import type { CacheReader } from '../../cache/caches.js';
import type { Services } from '../../controllers/services.js';
import type { FleetFacts } from '../../model/facts.js';

export interface GuardDependencies extends Pick<
  Services,
  'wds' | 'settings' | 'identity' | 'itsIdentity' | 'log' | 'verifier'
> {
  readonly caches: CacheReader<
    | keyof FleetFacts
    | 'policies'
    | 'bindings'
    | 'works'
    | 'delivers'
    | 'clusters'
    | 'namespaces'
    | 'objects'
    | 'cacheOf'
    | 'sees'
    | 'forDelivery'
  >;
}

export type GuardCaches = GuardDependencies['caches'];
