import type { KubeObject } from '../../api/object.js';
import type { Cache, Cached } from '../../cache/cache.js';
import type { Caches } from '../../cache/caches.js';
import type { Services } from '../../controllers/services.js';
import type { ServedType } from '../../kube/discovery.js';
import type { ObjectInfo } from '../../model/object-info.js';
import type { CompiledPolicy, Facts } from '../../model/policy/compiled-policy.js';
import type { Carried } from '../../model/status/currency.js';
import type { WorkStatus } from '../../model/status/work-status.js';
import type { Wait } from '../../model/wait.js';

/** The caches that a query reads, and the servers behind them. A command has its own; the console, the controller's. */
export interface QuerySource extends Pick<Services, 'wds' | 'its' | 'settings' | 'identity'> {
  readonly caches: Caches;
  /** These fill caches. The controller has no such functions, since its informers fill those that it needs. */
  loadOptional?<T extends Cached>(cache: Cache<T>): Promise<void>;
  loadFor?(policies: readonly CompiledPolicy[]): Promise<void>;
  loadProfiles?(types: readonly ServedType[]): Promise<void>;
}

/** One step of an object's way to a cluster. */
export interface Stage {
  readonly stage:
    'clause' | 'policy' | 'binding' | 'override' | 'rollout' | 'manifestWork' | 'member' | 'status' | 'health';
  /** `skipped` is a stage that nothing asks for. */
  readonly state: 'done' | 'waiting' | 'stopped' | 'unknown' | 'skipped';
  readonly message: string;
}

/** What a feature has to say of one selected object, for each cluster that some policies send it to. */
export interface FeatureExplanation {
  /** What the object waits for before it first goes there, and what an edit of it waits for after that. */
  readonly waits?: (cluster: string, policies: readonly string[]) => Wait[];
  readonly updateWaits?: FeatureExplanation['waits'];
  /** A further stage, which follows once the member has applied the object. */
  readonly stage?: (cluster: string) => Stage;
}

/** A feature's part in `explain`, `status` and `wait`. `features.ts` lists them all. */
export interface QueryFeature {
  /** A hold that cannot be read is left out: the policy's status still tells of it. */
  explain(source: QuerySource, object: ObjectInfo, facts: Facts): Promise<FeatureExplanation>;
  /** Whether the status on a hub object passes for current, and promises more than this member has reported. */
  overstates?(object: KubeObject, report: WorkStatus | undefined, carried: Carried): boolean;
}
