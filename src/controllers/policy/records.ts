import { BINDING_FINALIZER, POLICY_FINALIZER } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { Binding, BindingPolicy, ReportedStatus } from '../../api/policy.js';
import { BINDINGS, POLICIES } from '../../api/well-known.js';
import type { Cache, Cached } from '../../cache/cache.js';
import { writeThrough } from '../../cache/write-through.js';
import type { Workplace } from '../../hub/workplace.js';
import { isPolicyReference, owningPolicy } from '../../model/policy/binding-spec.js';
import { isLive } from '../../model/policy/compile.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { Requeue } from '../../runtime/requeue.js';
import { Task } from '../../runtime/task.js';

type Stored = Cached & { metadata: Metadata };

/** The writes to a policy and its Binding other than the Binding's spec: finalizers, deletion and status. */
export class Records {
  readonly policyTask: Task;
  readonly bindingTask: Task;
  /** The Binding is to be deleted, and removals are held. */
  holding = false;
  private readonly requeue: Requeue;

  constructor(private readonly at: Workplace) {
    this.requeue = new Requeue(at.io);
    this.policyTask = new Task(at.io);
    this.bindingTask = new Task(at.io);
  }

  get policy(): (BindingPolicy & Cached) | undefined {
    return this.at.hub.policies.items.get(this.at.name);
  }

  get binding(): (Binding & Cached) | undefined {
    return this.at.hub.bindings.items.get(this.at.name);
  }

  /** Things go in order: the works, the Binding, the policy. `worksGone` says that the first step is done. */
  reconcile(policy: CompiledPolicy, worksGone: boolean): void {
    if (this.bindingTask.free) this.tendBinding(policy, worksGone);
    if (this.policyTask.free && this.at.hub.resolves) this.tendPolicy(policy, worksGone);
  }

  writeStatus(
    of: 'policy' | 'binding',
    stored: Stored,
    status: Partial<Record<keyof ReportedStatus, unknown>>,
    done: () => void,
  ): void {
    const { policies, bindings } = this.at.hub;
    if (of === 'policy') this.patch(policies, this.policyTask, stored, { status }, done);
    else this.patch(bindings, this.bindingTask, stored, { status }, done);
  }

  annotatePolicy(annotations: Record<string, string | null>): void {
    const { policy } = this;
    if (policy) this.patch(this.at.hub.policies, this.policyTask, policy, { metadata: { annotations } });
  }

  private tendBinding(policy: CompiledPolicy, worksGone: boolean): void {
    const { hub, gates } = this.at;
    const { binding } = this;
    this.holding = false;
    if (binding === undefined) return;
    if (binding.metadata.deletionTimestamp !== undefined) {
      // While its policy lives, a Binding that was deleted by hand is let go at once and written again.
      const done = policy.source === 'none' ? worksGone : policy.source !== 'binding';
      if (hub.transports && done) this.setFinalizer('binding', binding, false);
      else this.letGoWithCrd('binding', binding);
    } else if (policy.source === 'binding') {
      if (hub.transports) this.setFinalizer('binding', binding, true);
    } else if (policy.source === 'none' && policy.guards.orphans && !hub.transports) {
      // Another controller delivers it, and takes away whatever it lets go. So it stays, as if written by hand.
      const ownerReferences = binding.metadata.ownerReferences?.filter((owner) => !isPolicyReference(owner));
      this.patch(hub.bindings, this.bindingTask, binding, { metadata: { ownerReferences } });
    } else if (policy.source === 'none' && hub.resolves) {
      const hold = gates.holdDeletion({});
      this.holding = hold?.state === 'paused';
      if (hold) this.requeue.on(hold.wakeOn);
      else if (worksGone) this.deleteBinding(binding, policy);
    }
  }

  private tendPolicy(compiled: CompiledPolicy, worksGone: boolean): void {
    const { policy, binding } = this;
    if (policy === undefined) return;
    if (policy.metadata.deletionTimestamp === undefined) return this.setFinalizer('policy', policy, true);
    const orphaned = compiled.source === 'binding' && isLive(binding);
    const cleared = compiled.source === 'none' && binding === undefined && worksGone && this.bindingTask.free;
    if (!policy.metadata.finalizers?.includes(POLICY_FINALIZER)) return;
    if (!orphaned && !cleared) return this.letGoWithCrd('policy', policy);
    this.policyTask.run(
      this.at.hub.verifier.wds.get<Binding>(BINDINGS, { name: this.at.name }, { metadataOnly: true }),
      (found) => {
        if (found && owningPolicy(found.metadata)) this.policyTask.backOff();
        else this.setFinalizer('policy', policy, false);
      },
    );
  }

  /**
   * Nothing is removed for an object that goes with its CRD, so its finalizer would keep the CRD from ever finishing.
   * Another transport knows no hold, and would remove everything once the Binding went, so with one it must stay.
   */
  private letGoWithCrd(of: 'policy' | 'binding', stored: Stored): void {
    const {
      transports,
      verifier: { ownCrds },
    } = this.at.hub;
    const [type, task] = of === 'policy' ? [POLICIES, this.policyTask] : [BINDINGS, this.bindingTask];
    const finalizer = of === 'policy' ? POLICY_FINALIZER : BINDING_FINALIZER;
    if (!transports || !ownCrds.seemsLost(type) || !stored.metadata.finalizers?.includes(finalizer)) return;
    task.run(ownCrds.read(type), (state) => {
      if (state === 'lost') this.setFinalizer(of, stored, false);
    });
  }

  private deleteBinding(binding: Binding & Cached, policy: CompiledPolicy): void {
    const { hub, gates, io, name } = this.at;
    const { uid, resourceVersion } = binding.metadata;
    const deleteIfOrphan = async (): Promise<string | undefined | true> => {
      const { result, error } = await hub.verifier.confirm((facts) => facts.policy(name));
      if (result === 'unknown' || result.version !== policy.version || gates.holdDeletion({})) return error;
      await writeThrough(hub.bindings, { name }, binding, hub.wds.delete(BINDINGS, { name }, { uid, resourceVersion }));
      return true;
    };
    this.bindingTask.run(deleteIfOrphan(), (outcome) => {
      if (outcome === true) io.note('Deleted the Binding, as its policy is confirmed to be gone or going');
      else this.bindingTask.backOff(outcome);
    });
  }

  private setFinalizer(of: 'policy' | 'binding', stored: Stored, held: boolean): void {
    const finalizer = of === 'policy' ? POLICY_FINALIZER : BINDING_FINALIZER;
    const present = stored.metadata.finalizers ?? [];
    if (present.includes(finalizer) === held) return;
    const finalizers = held ? [...present, finalizer] : present.filter((each) => each !== finalizer);
    const { policies, bindings } = this.at.hub;
    if (of === 'policy') this.patch(policies, this.policyTask, stored, { metadata: { finalizers } });
    else this.patch(bindings, this.bindingTask, stored, { metadata: { finalizers } });
  }

  private patch<T extends Stored>(
    cache: Cache<T>,
    task: Task,
    stored: Stored,
    patch: { metadata?: object; status?: object },
    done?: () => void,
  ): void {
    const { client, type } = cache.source;
    const { name, uid, resourceVersion } = stored.metadata;
    const body = { ...patch, metadata: { ...patch.metadata, uid, resourceVersion } };
    const sent = client.mergePatch(type, { name }, body, patch.status && 'status');
    task.run(writeThrough(cache, { name }, stored as T, sent), (written) => {
      // The server pruned or undid it. Trying again at once would spin.
      if (written?.metadata.resourceVersion === resourceVersion && isLive(written)) task.backOff();
      else done?.();
    });
  }
}
