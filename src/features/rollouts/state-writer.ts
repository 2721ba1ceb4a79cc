import { apiVersionOf } from '../../api/identity.js';
import { ROLLOUT_ANNOTATION } from '../../api/marks.js';
import { POLICY_STATES, type PolicyStateSpec } from '../../api/policy-state.js';
import type { BindingPolicy } from '../../api/policy.js';
import { POLICIES } from '../../api/well-known.js';
import type { StoredState } from '../../cache/rollout-cache.js';
import { writeThrough } from '../../cache/write-through.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { misspeltStrategies, strategiesInUse } from '../../model/policy/strategies.js';
import { Task } from '../../runtime/task.js';
import type { Step } from '../../stages/rollout/input.js';
import type { RolloutDependencies } from './dependencies.js';

/** Writes one policy's PolicyState, always on condition that it is still as it was read. */
export class StateWriter {
  readonly task: Task;
  /** The version that its last write made. */
  written: string | undefined;

  constructor(
    private readonly deps: RolloutDependencies,
    onFree: () => void,
  ) {
    this.task = new Task(deps.io, onFree);
  }

  get stored(): StoredState | undefined {
    return this.deps.caches.rollouts.states.items.get(this.deps.name);
  }

  /** The steps are told only once they are stored, so that a replica which loses the race tells none. */
  write(policy: CompiledPolicy, spec: PolicyStateSpec, steps: readonly Told[]): void {
    const { caches, wds, name } = this.deps;
    const { stored } = this;
    const owner = { apiVersion: apiVersionOf(POLICIES), kind: POLICIES.kind, name, uid: policy.uid };
    // The empty entry turns field tracking off, which would cost more than the rest of a large fleet's write.
    const metadata = { ...stored?.metadata, name, ownerReferences: [owner], managedFields: stored && [{}] };
    const body = { apiVersion: apiVersionOf(POLICY_STATES), kind: POLICY_STATES.kind, metadata, spec };
    const request = stored ? wds.replace(POLICY_STATES, { name }, body) : wds.create(POLICY_STATES, undefined, body);
    this.task.run(writeThrough(caches.rollouts.states, { name }, stored, request), (written) => {
      this.written = written?.metadata.resourceVersion;
      if (this.written !== stored?.resourceVersion) return steps.forEach((step) => this.tell(policy, step));
      this.task.backOff("the server dropped the change. Install this version's CRD policystates.bindery.dev.");
    });
  }

  /** For a policy that has gone, or is no longer staged. The caches may be late, so it reads the policy first. */
  deleteIfUnused(stored: StoredState): void {
    const { caches, wds, verifier, name } = this.deps;
    const { uid, resourceVersion } = stored.metadata;
    const run = async (): Promise<boolean> => {
      const policy = await verifier.wds.get<BindingPolicy>(POLICIES, { name });
      if (policy && policy.metadata.uid === stored.spec?.policyUid && needsState(policy)) return false;
      const deletion = wds.delete(POLICY_STATES, { name }, { uid, resourceVersion }).then(() => undefined);
      await writeThrough(caches.rollouts.states, { name }, stored, deletion);
      return true;
    };
    this.task.run(run(), (isDeleted) => isDeleted || this.task.backOff());
  }

  private tell({ name, uid, generation }: CompiledPolicy, step: Told): void {
    const { wds, telemetry, io } = this.deps;
    const { type, reason, message, revision, stage, cluster } = step;
    const { group, resource } = POLICIES;
    io.note(message);
    const occasion = [revision, stage].join(' ');
    telemetry.notify({ client: wds, of: POLICIES, object: { name, uid }, type, reason, message, occasion });
    const subject = { group, resource, namespace: '', name, policy: name, generation };
    telemetry.audit({ action: 'rollout', cause: reason, ...subject, revision, stage, cluster, message });
  }
}

export type Told = Omit<Step, 'reason'> & { readonly reason: string };

/** One that is being deleted keeps its state until it has gone. */
export function needsState(policy: BindingPolicy): boolean {
  return [...strategiesInUse(policy), ...misspeltStrategies(policy.metadata)].includes(ROLLOUT_ANNOTATION);
}
