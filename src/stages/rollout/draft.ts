import { isDeepStrictEqual } from 'node:util';
import type { ClusterProgress, RolloutPhase, RolloutState } from '../../api/policy-state.js';
import { stagesOf, type StageWith } from '../../model/rollout/strategy.js';
import { trimHistory } from './history.js';
import type { RolloutCluster, RolloutDecision, RolloutInput, Step, StepReason } from './input.js';

export type RolloutStage = StageWith<RolloutCluster>;

const WARNINGS: ReadonlySet<StepReason> = new Set<StepReason>([
  'RequestRefused',
  'ClusterFailed',
  'ClustersUnreachable',
  'ClustersSkipped',
  'RolloutHalted',
  'RollingBack',
  'RolledBack',
]);

/** The next state, while one decision works it out. The input is never changed. */
export class Draft {
  /** Its `clusters` are the stored ones until `finish`; `records` has the next. */
  readonly state: RolloutState;
  readonly records = new Map<string, ClusterProgress>();

  readonly stages: readonly RolloutStage[];
  readonly time: string;
  private readonly stored: ReadonlyMap<string, ClusterProgress>;
  private readonly steps: Step[] = [];

  constructor(
    readonly input: RolloutInput,
    state: RolloutState,
  ) {
    this.state = { ...state, history: state.history.map((entry) => ({ ...entry })) };
    this.stored = new Map(Object.entries(state.clusters));
    this.stages = stagesOf(input.strategy, input.clusters);
    this.time = new Date(input.now).toISOString();
    for (const { name } of input.clusters) {
      const record = this.stored.get(name);
      if (record) this.records.set(name, { ...record });
    }
  }

  /** Gives the cluster a target and no progress. A target that is as stored keeps its decision's number. */
  target(cluster: string, revision: string): ClusterProgress {
    const stored = this.stored.get(cluster);
    const record = { revision, decision: stored?.revision === revision ? stored.decision : this.input.decision + 1 };
    this.records.set(cluster, record);
    return record;
  }

  /** A target that is set by this very decision cannot be held yet. */
  holdsTarget({ name, holds }: RolloutCluster): boolean {
    const record = this.records.get(name);
    return record !== undefined && holds === record.revision && record.decision <= this.input.decision;
  }

  report(phase: RolloutPhase, reason: string, message: string): void {
    Object.assign(this.state, { phase, reason, message });
  }

  step(reason: StepReason, message: string, at: Pick<Step, 'stage' | 'cluster'> = {}): void {
    const type = WARNINGS.has(reason) ? 'Warning' : 'Normal';
    this.steps.push({ reason, type, message, revision: this.state.revision ?? '', ...at });
  }

  finish(): RolloutDecision {
    const { input, records, stored, steps } = this;
    const history = trimHistory(this.state, input.strategy.history);
    // The round trip drops the fields that are undefined, as storing does.
    const state = JSON.parse(
      JSON.stringify({ ...this.state, history, clusters: Object.fromEntries(records) }),
    ) as RolloutState;
    const hasMoved =
      records.size !== stored.size || [...records.values()].some(({ decision }) => decision > input.decision);
    return {
      state: input.state && isDeepStrictEqual(state, input.state) ? input.state : state,
      decision: input.decision + (hasMoved ? 1 : 0),
      steps,
    };
  }
}
