import type { CacheReader } from '../../cache/caches.js';
import type { Services } from '../../controllers/services.js';
import type { FleetFacts } from '../../model/facts.js';

type Listers = 'policies' | 'bindings' | 'works' | 'clusters' | 'namespaces' | 'objects';

export type GuardCaches = CacheReader<
  keyof FleetFacts | Listers | 'delivers' | 'desiredSource' | 'cacheOf' | 'sees' | 'forDelivery'
>;

export interface GuardDependencies extends Pick<
  Services,
  'wds' | 'settings' | 'identity' | 'itsIdentity' | 'log' | 'verifier'
> {
  readonly caches: GuardCaches;
}
