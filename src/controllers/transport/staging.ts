import { POLICY_STATES, type PolicyState } from '../../api/policy-state.js';
import { isLoading } from '../../cache/policy-caches.js';
import type { Target } from '../../cache/rollout-cache.js';
import { unlessMissing } from '../../kube/requests.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import type { Decision } from '../../model/resolution.js';
import { heldRevision, isRollback, type RolloutMark } from '../../model/work/rollout-mark.js';
import { numberInName } from '../../model/revision/names.js';
import { wakeKey } from '../../model/wake-keys.js';
import { Requeue } from '../../runtime/requeue.js';
import type { CacheFreshness } from '../../verify/cache-freshness.js';
import { Confirmations } from '../../verify/confirmations.js';
import { ClusterRevision } from './cluster-revision.js';
import type { TransportDependencies } from './dependencies.js';
import { isUnchanged } from './render-checks.js';

/**
 * What a destination's works are to be planned from. `hub`: the policy is not staged. `wait`: a read or a watch has yet
 * to tell. `frozen`: they stay as they are until `targetChanged`.
 */
export type Source =
  | { readonly from: 'hub' | 'wait' | 'frozen' }
  | {
      readonly from: 'revision';
      readonly mark: RolloutMark;
      readonly keys: () => Iterable<string>;
      readonly objects: ClusterRevision;
    };

const [HUB, WAIT, FROZEN] = [{ from: 'hub' }, { from: 'wait' }, { from: 'frozen' }] as const;

/** Confirms that a policy whose works name a revision has really given up its stages, and has not only just gained them. */
export class OptOutCheck {
  private readonly reads: Confirmations<string, CompiledPolicy>;

  constructor(
    deps: TransportDependencies,
    private readonly freshness: CacheFreshness,
  ) {
    const { io, verifier } = deps;
    const hasOptedOut = async (policy: CompiledPolicy): Promise<boolean> => {
      const state = await unlessMissing(verifier.wds.get<PolicyState>(POLICY_STATES, { name: policy.name }));
      return state?.spec?.policyUid !== policy.uid && isUnchanged(verifier, policy);
    };
    this.reads = new Confirmations(io, {
      read: async (policies) => ({ result: await Promise.all(policies.map(hasOptedOut)), error: undefined }),
    });
  }

  get error(): string | undefined {
    return this.reads.idle ? undefined : this.reads.error;
  }

  /** Starts the reads if it is not. */
  isConfirmed(policy: CompiledPolicy): boolean {
    const key = `${policy.version} ${this.freshness.validSince}`;
    if (this.reads.isConfirmed(key)) return true;
    this.reads.ask(key, policy);
    this.reads.reconcile();
    return false;
  }
}

/** Tells one mailbox which revision it is to hold. */
export class Staging {
  /** Why the cluster's revision cannot be delivered. */
  problem: string | undefined;
  /** False once its works were found to name no revision, which spares a policy without stages the search. */
  mayHaveMarks = true;
  private planned = 'hub';
  private requeue: Requeue | undefined;

  constructor(
    private readonly deps: TransportDependencies,
    private readonly optOut: OptOutCheck,
    private readonly cluster: string,
    private readonly onDue: () => void,
  ) {}

  sourceFor(wanted: Decision): Source {
    const { caches, name } = this.deps;
    const { cluster } = this;
    this.problem = undefined;
    // What leaves a cluster that is no longer selected is for the gates on removals to decide.
    if (!wanted.destinations.has(cluster)) return HUB;
    const policy = caches.policy(name);
    const target = caches.rollouts.targetOf(policy, cluster);
    const isStaged = target !== undefined || caches.policyIndex.staged.has(name);
    const works = isStaged || this.mayHaveMarks ? caches.works.inMailbox(name, cluster) : [];
    const marks = works.flatMap(({ rollout }) => rollout ?? []);
    this.mayHaveMarks = marks.length > 0;
    if (!isStaged && marks.length === 0 && wanted.policy.strategies.rollout.length === 0) return HUB;
    // The policy's next decision is on its way.
    if (policy.version !== wanted.policy.version) return WAIT;
    if (!isStaged) return this.optOut.isConfirmed(policy) ? HUB : WAIT;
    if (target === undefined || target === 'frozen') return FROZEN;
    // Another replica has acted on a later decision. Older content may go out only under a newer one.
    if (marks.some(({ decision }) => decision > target.decision)) return WAIT;
    return this.revisionFor(wanted, target, marks);
  }

  /** True once for each source under which every object must be planned again. */
  isNew(source: Source): boolean {
    const planned =
      source.from === 'revision'
        ? [source.mark.decision, source.mark.revision, source.mark.objects, ...source.objects.omitted].join()
        : source.from;
    const isNew = planned !== this.planned;
    this.planned = planned;
    return isNew;
  }

  private revisionFor(wanted: Decision, target: Target, marks: readonly RolloutMark[]): Source {
    const { deps, cluster } = this;
    const revision = deps.caches.revisions?.content(target.revision) ?? 'unknown';
    if (revision === 'unknown') return WAIT;
    if ('problem' in revision) {
      this.problem = revision.problem;
      return FROZEN;
    }
    // The objects of a revision from before a restore need the UIDs that they have on this hub.
    if (revision.hub !== deps.identity && isLoading(deps.caches, wanted.policy)) {
      (this.requeue ??= new Requeue(deps.io, this.onDue)).on([wakeKey.lists]);
      return WAIT;
    }
    const highest = marks.reduce((most, mark) => Math.max(most, mark.highest), numberInName(target.revision));
    const { decision } = target;
    const goesBack = isRollback({ revision: target.revision, highest });
    const objects = new ClusterRevision(deps, wanted, { cluster, revision, decision, isRollback: goesBack });
    if (objects.wakeOn.length > 0) (this.requeue ??= new Requeue(deps.io, this.onDue)).on(objects.wakeOn);
    // While a dependency may be missing, the works must not come to seem to hold the whole revision. Those that hold it
    // already stay so, or a replica that has only just started would restart the soak.
    const held = objects.hasGap ? heldRevision(deps.caches.works.inMailbox(deps.name, cluster)) : undefined;
    const isInDoubt = objects.hasGap && !(held?.decision === decision && held.objects === objects.size);
    const mark = { ...target, highest, objects: objects.size + Number(isInDoubt) };
    return { from: 'revision', mark, objects, keys: () => revision.objects.keys() };
  }
}
