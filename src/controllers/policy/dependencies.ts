import type { CacheReader } from '../../cache/caches.js';
import type { ConditionSource } from '../../model/condition-source.js';
import type { Decision } from '../../model/resolution.js';
import type { ShardContext } from '../../runtime/behaviour.js';
import type { SelectionView } from '../../stages/select/selection.js';
import type { Services } from '../services.js';
import type { PolicyGateFactory } from './policy-gate.js';
import type { SuspensionCaches } from './suspension.js';

export interface PolicyDependencies
  extends ShardContext, Pick<Services, 'wds' | 'settings' | 'telemetry' | 'verifier' | 'gates'> {
  readonly caches: SelectionView &
    SuspensionCaches &
    CacheReader<'desiredSource' | 'schemas' | 'sees' | 'seesType' | 'catchUp' | 'follows' | 'references' | 'waits'>;
  readonly policyGates: readonly PolicyGateFactory[];
  readonly conditionSources: readonly ConditionSource[];
  /** Hands a decision to the transport actor, if that controller is on. */
  readonly onDecision: (decision: Decision) => void;
}
