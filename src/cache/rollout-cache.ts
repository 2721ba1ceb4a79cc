import { EventEmitter } from 'node:events';
import { typeKey } from '../api/identity.js';
import type { KubeObject } from '../api/object.js';
import { POLICY_STATES, type PolicyState, type PolicyStateSpec } from '../api/policy-state.js';
import { APPROVALS, ROLLOUT_STRATEGIES, type Approval, type RolloutStrategy } from '../api/rollout.js';
import type { KubeClient } from '../kube/client.js';
import type { CompiledPolicy, Fact } from '../model/policy/compiled-policy.js';
import { recordOf } from '../model/rollout/state.js';
import { compileStrategy, type Strategy } from '../model/rollout/strategy.js';
import { byName, Cache, IndexedCache, keyOfChange, troubleWith, type AnyCache, type Cached } from './cache.js';

export type StoredState = PolicyState & Cached;
export type StoredApproval = Approval & Cached;
export type StoredStrategy = RolloutStrategy & Cached & { readonly compiled: Strategy | { readonly problem: string } };

/** What a cluster is to hold, and the number of the decision that said so. */
export interface Target {
  readonly revision: string;
  readonly decision: number;
  readonly stable?: string | undefined;
}

type Staged = Pick<CompiledPolicy, 'name' | 'uid' | 'source' | 'strategies'>;

const STAYS = 'Until then every cluster stays as it is.';

/** The hub's RolloutStrategies, Approvals and PolicyStates. They are watched only once some policy needs them. */
export class RolloutCaches extends EventEmitter<{
  /** `targetOf` may answer differently for the policy on this cluster, or on each if it is `ALL`. */
  target: [policy: string, cluster: string];
}> {
  readonly states: Cache<StoredState>;
  readonly strategies: Cache<StoredStrategy>;
  /** Grouped by policy. */
  readonly approvals: IndexedCache<StoredApproval>;
  readonly caches: readonly Cache<Cached>[];
  followed = false;
  onFirstUse: () => void = () => undefined;

  constructor(client: KubeClient) {
    super();
    this.states = new Cache({ client, type: POLICY_STATES, slim: byName<PolicyState> });
    this.strategies = new Cache({ client, type: ROLLOUT_STRATEGIES, slim: parseStrategy });
    this.approvals = new IndexedCache(
      { client, type: APPROVALS, slim: byName<Approval> },
      ({ spec }) => spec?.policy ?? '',
    );
    const all: unknown = [this.states, this.strategies, this.approvals];
    this.caches = all as Cache<Cached>[];
    this.states.on('change', (change) => {
      const [before, after] = [change.before?.spec?.rollout?.clusters, change.after?.spec?.rollout?.clusters];
      for (const cluster of Object.keys({ ...before, ...after })) {
        const [was, is] = [before?.[cluster], after?.[cluster]];
        if (was?.revision !== is?.revision || was?.decision !== is?.decision)
          this.emit('target', keyOfChange(change), cluster);
      }
    });
  }

  use(): void {
    if (this.followed) return;
    this.followed = true;
    this.onFirstUse();
  }

  /** One that an earlier policy of the same name has left counts as absent. */
  stateOf({ name, uid }: Pick<Staged, 'name' | 'uid'>): Fact<PolicyStateSpec> {
    const spec = this.states.items.get(name)?.spec;
    return spec?.policyUid === uid ? spec : this.states.synced ? 'absent' : 'unknown';
  }

  /** Undefined if the policy names none. It has a problem, too, if anything else that a rollout needs is unreadable. */
  strategyOf({
    strategies,
  }: Pick<Staged, 'strategies'>): Strategy | { readonly problem: string } | 'unknown' | undefined {
    const [name] = strategies.rollout;
    if (name === undefined) return undefined;
    for (const cache of this.caches) {
      const problem = whyUnreadable(cache);
      if (problem !== undefined) return { problem };
    }
    if (!this.caches.every(({ synced }) => synced)) return 'unknown';
    return this.strategies.items.get(name)?.compiled ?? { problem: missingMessage(name) };
  }

  /** Undefined if the policy is not staged. While it is `frozen`, nothing is added to the cluster or changed there. */
  targetOf(policy: Staged, cluster: string): Target | 'frozen' | undefined {
    const strategy = this.strategyOf(policy);
    if (strategy === undefined) {
      // If the annotation came back, a state that had outlasted unstaged deliveries would undo them.
      return policy.source === 'policy' && typeof this.stateOf(policy) === 'object' ? 'frozen' : undefined;
    }
    const state = this.stateOf(policy);
    if (strategy === 'unknown' || 'problem' in strategy || typeof state === 'string') return 'frozen';
    const record = recordOf(state.rollout, cluster);
    return record ? { revision: record.revision, decision: record.decision, stable: state.rollout?.stable } : 'frozen';
  }
}

function parseStrategy(object: KubeObject): StoredStrategy {
  const stored = byName<RolloutStrategy>(object);
  const compiled = compileStrategy(stored);
  return { ...stored, compiled: 'problem' in compiled ? { problem: `${compiled.problem} ${STAYS}` } : compiled };
}

function whyUnreadable(cache: AnyCache): string | undefined {
  const trouble = troubleWith(cache, cache.source.client);
  if (trouble === undefined) return undefined;
  const type = typeKey(cache.source.type);
  const cause = cache.failure?.status === 404 ? 'The hub does not serve them. Install their CRD.' : trouble;
  return `Cannot follow ${type}, which a rollout needs. ${cause} ${STAYS}`;
}

function missingMessage(name: string): string {
  return (
    `Waiting for RolloutStrategy ${name}, which the hub does not have. ` +
    `Create it, or set the annotation bindery.dev/rollout to "none". ${STAYS}`
  );
}
