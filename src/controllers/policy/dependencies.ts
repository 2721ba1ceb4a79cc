import type { Workplace } from '../../hub/workplace.js';
import type { ConditionSource } from '../../model/condition-source.js';
import type { Decision } from '../../model/resolution.js';
import type { PolicyGateFactory } from './policy-gate.js';

export interface PolicyDependencies extends Workplace {
  readonly policyGates: readonly PolicyGateFactory[];
  readonly conditionSources: readonly ConditionSource[];
  /** Hands a decision to the transport actor, if that controller is on. */
  readonly onDecision: (decision: Decision) => void;
}
