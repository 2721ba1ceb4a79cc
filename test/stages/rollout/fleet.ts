import { deepStrictEqual, strictEqual } from 'node:assert';
import type { RolloutRequest, RolloutState } from '../../../src/api/policy-state.js';
import type { RolloutStrategySpec } from '../../../src/api/rollout.js';
import { unknown, type HealthState } from '../../../src/model/health/verdict.js';
import { compileStrategy, type Strategy } from '../../../src/model/rollout/strategy.js';
import { decideRollout, type RolloutInput, type Step } from '../../../src/stages/rollout/decide.js';
import { rebuildRollout, type WorkMark } from '../../../src/stages/rollout/rebuild.js';

export const MINUTE = 60_000;
export const [V1, V2, V3] = ['web-1-aa', 'web-2-bb', 'web-3-cc'];

export interface Member {
  ring: string;
  reachable: boolean;
  holds?: string;
  health: HealthState;
  since?: number;
  isDirect?: boolean;
}

export function strategyOf(spec: RolloutStrategySpec): Strategy {
  const strategy = compileStrategy({ metadata: { name: 'careful' }, spec });
  if ('problem' in strategy) throw new Error(strategy.problem);
  return strategy;
}

export const ring = (name: string) => ({ name, clusterSelectors: [{ matchLabels: { ring: name } }] });

/** One policy's clusters and stored state. A cluster's name, without its digits, is its label `ring`. */
export class Fleet {
  now = Date.parse('2030-01-01T00:00:00Z');
  watchingSince?: number;
  isLoading = false;
  isSettling = false;
  latest?: string;
  stored?: RolloutState;
  decision = 0;
  wakeAt?: number;
  approvals: { revision: string; stage: string }[] = [];
  readonly members = new Map<string, Member>();
  readonly lost = new Set<string>();
  readonly steps: Step[] = [];

  constructor(
    public strategy: Strategy,
    names: readonly string[],
    readonly baseline?: string,
  ) {
    for (const name of names) this.add(name, baseline);
    this.latest = baseline;
  }

  get state(): RolloutState {
    return this.stored!;
  }

  get targets(): Record<string, string> {
    return Object.fromEntries(Object.entries(this.state.clusters).map(([name, { revision }]) => [name, revision]));
  }

  /** The clusters whose target it is. */
  on(revision: string): string[] {
    return Object.entries(this.targets)
      .flatMap(([name, target]) => (target === revision ? name : []))
      .sort();
  }

  add(name: string, holds?: string): void {
    this.members.set(name, { ring: name.replace(/\d+$/, ''), reachable: true, holds, health: 'Healthy' });
  }

  get input(): RolloutInput {
    const { now, decision, strategy, latest, baseline, approvals, watchingSince, stored: state } = this;
    const clusters = [...this.members].map(([name, { ring, reachable, holds, health, since, isDirect }]) => {
      const message = health === 'Healthy' ? '' : `deployments.apps shop/web: it is ${health}`;
      const verdict = this.isLoading ? unknown('Checking', '') : { state: health, reason: health, message, since };
      return { name, labels: { ring }, reachable, isDirect, holds, health: verdict };
    });
    const exists = (revision: string) => !this.lost.has(revision);
    return {
      policy: 'web',
      now,
      decision,
      state,
      strategy,
      latest,
      isSettling: this.isSettling,
      baseline,
      approvals,
      watchingSince,
      exists,
      clusters,
    };
  }

  /** Every decision of every test is also held to what all of them promise. */
  decide(): this {
    const { input } = this;
    const before = JSON.stringify(input.state);
    const targets = input.state ? this.targets : {};
    const { state, decision, steps, wakeAt } = decideRollout(input);
    strictEqual(JSON.stringify(input.state), before, 'the input is not changed');
    Object.assign(this, { stored: JSON.parse(JSON.stringify(state)), decision, wakeAt });
    this.steps.push(...steps);
    const moved = [...new Set([...Object.keys(targets), ...Object.keys(state.clusters)])].filter(
      (name) => targets[name] !== this.targets[name],
    );
    strictEqual(decision, input.decision + Math.sign(moved.length), 'the number rises exactly when a target changes');
    for (const name of moved) if (this.members.has(name)) strictEqual(state.clusters[name]?.decision, decision);

    // Another replica has the stored state, and its clusters in another order. It waits until just before the timer.
    const now = wakeAt === undefined ? input.now + 1e9 : wakeAt - 1;
    for (const at of [input.now, now]) {
      const again = decideRollout({
        ...input,
        now: at,
        state: this.stored,
        decision,
        clusters: input.clusters.toReversed(),
      });
      deepStrictEqual(again, { state: this.stored, decision, steps: [], wakeAt }, 'asking again changes nothing');
      strictEqual(again.state, this.stored);
    }
    // A work that is not yet written for its new target holds no revision wholly.
    for (const name of moved) if (this.members.has(name) && targets[name]) this.members.get(name)!.holds = undefined;
    return this;
  }

  edit(revision: string): this {
    this.latest = revision;
    return this.decide();
  }

  /** The clusters come to hold their targets, with this health. */
  report(health: HealthState, ...names: string[]): this {
    for (const name of names)
      Object.assign(this.members.get(name)!, { holds: this.targets[name], health, since: this.now });
    return this.decide();
  }

  set(name: string, change: Partial<Member>): this {
    Object.assign(this.members.get(name)!, change);
    return this.decide();
  }

  /** As after a takeover, when the caches know nobody's health yet. */
  loading(isLoading: boolean): this {
    this.isLoading = isLoading;
    return this.decide();
  }

  /** No replica runs for this long. */
  outage(ms: number): this {
    this.watchingSince = this.now + ms;
    return this.wait(ms);
  }

  join(name: string): this {
    this.add(name);
    return this.decide();
  }

  leave(name: string): this {
    this.members.delete(name);
    return this.decide();
  }

  wait(ms: number): this {
    this.now += ms;
    return this.decide();
  }

  approve(stage: string, revision = this.state.revision!): this {
    this.approvals.push({ revision, stage });
    return this.decide();
  }

  pause(paused = true): this {
    this.stored = { ...this.state, paused };
    return this.decide();
  }

  request(action: RolloutRequest['action'], revision?: string): this {
    this.stored = { ...this.state, request: { action, revision } };
    return this.decide();
  }

  use(spec: RolloutStrategySpec): this {
    this.strategy = strategyOf(spec);
    return this.decide();
  }

  /** Loses the state. `stable` is what the works say of it, and `others` are on clusters that have left. */
  rebuild(stable?: string, ...others: WorkMark[]): this {
    const marks = Object.entries(this.state.clusters).map(([cluster, record]) => ({ cluster, ...record, stable }));
    const { state, decision } = rebuildRollout([...marks, ...others], [...this.members.keys()], this.now);
    return Object.assign(this, { stored: state, decision }).decide();
  }

  /** Every reachable cluster is healthy at once, every stage is approved, and the clock moves only as it is asked to. */
  finish(): this {
    for (let turn = 0; turn < 100 && this.state.phase === 'Progressing'; turn++) {
      const behind = [...this.members].filter(([name, { holds, health, reachable }]) => {
        return reachable && this.targets[name] && (holds !== this.targets[name] || health !== 'Healthy');
      });
      if (behind.length > 0) this.report('Healthy', ...behind.map(([name]) => name));
      else if (this.state.reason === 'AwaitingApproval') this.approve(this.state.stage!);
      else if (this.wakeAt !== undefined) this.wait(this.wakeAt - this.now);
    }
    return this.report('Healthy', ...Object.keys(this.targets));
  }
}
