import { withConditions } from '../../api/conditions.js';
import type { BindingPolicy } from '../../api/policy.js';
import type { Cached } from '../../cache/cache.js';
import { isLive } from '../../model/policy/compile.js';
import { recordChanges } from '../../model/policy/strategies.js';
import type { PolicyDependencies } from './dependencies.js';
import type { Patcher } from './patcher.js';

const PRUNED =
  "Nothing is delivered, since the BindingPolicy CRD has no status.conditions to record the policy's strategies in. " +
  "Install Bindery's CRD.";

/** Records in a policy's conditions which strategy annotations are in force, so that one that vanishes is missed. */
export class StrategyRecorder {
  constructor(
    private readonly deps: PolicyDependencies,
    private readonly patcher: Patcher<BindingPolicy & Cached>,
  ) {}

  /** Some annotation is not recorded yet, so nothing may be decided by the policy. */
  get pending(): boolean {
    const { policy } = this;
    return policy !== undefined && recordChanges(policy).add.length > 0;
  }

  get problem(): string | undefined {
    return this.isPruned && this.pending ? PRUNED : undefined;
  }

  reconcile(): void {
    const { policy, patcher } = this;
    if (policy === undefined || !patcher.task.free || this.isPruned) return;
    const { add, remove } = recordChanges(policy);
    if (add.length + remove.length === 0) return;
    const { conditions = [], observedGeneration = 0 } = policy.status ?? {};
    const kept = conditions.filter(({ type }) => !remove.includes(type));
    // KubeStellar's CRD requires an observedGeneration.
    patcher.patch(policy, { status: { observedGeneration, conditions: withConditions(kept, add, new Date()) } });
  }

  private get isPruned(): boolean {
    return this.deps.caches.schemas.policy?.keeps('status.conditions') === false;
  }

  private get policy(): (BindingPolicy & Cached) | undefined {
    const policy = this.deps.caches.desiredSource.managed(this.patcher.stored);
    return isLive(policy) ? policy : undefined;
  }
}
