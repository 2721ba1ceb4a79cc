import { BINDING_FINALIZER, POLICY_FINALIZER } from '../../api/marks.js';
import type { Binding } from '../../api/policy.js';
import { BINDINGS } from '../../api/well-known.js';
import type { Cached } from '../../cache/cache.js';
import { writeThrough } from '../../cache/write-through.js';
import { isPolicyReference, owningPolicy } from '../../model/policy/binding-spec.js';
import { isLive } from '../../model/policy/compile.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';
import { Requeue } from '../../runtime/requeue.js';
import { isLatest } from '../../verify/cache-freshness.js';
import type { PolicyDependencies } from './dependencies.js';
import { nextBindingStep, nextPolicyStep, type FinalizerStep, type LifecycleFacts } from './lifecycle.js';
import type { Patcher, Patchers, Stored } from './patcher.js';

/** Carries out the steps that lifecycle.ts chooses for a policy and its Binding. */
export class LifecycleWriter {
  /** The Binding is to be deleted, and removals are paused. */
  holding = false;
  private readonly requeue: Requeue;

  constructor(
    private readonly deps: PolicyDependencies,
    private readonly patchers: Patchers,
  ) {
    this.requeue = new Requeue(deps.io);
  }

  reconcile(compiled: CompiledPolicy, worksGone: boolean): void {
    const { delivers, desiredSource } = this.deps.caches;
    const { writesBindings } = desiredSource;
    const facts = { source: compiled.source, orphans: compiled.guards.orphans, writesBindings, delivers, worksGone };
    if (this.patchers.binding.task.free) this.reconcileBinding(compiled, facts);
    if (this.patchers.policy.task.free) this.reconcilePolicy(facts);
  }

  private reconcileBinding(compiled: CompiledPolicy, facts: LifecycleFacts): void {
    const patcher = this.patchers.binding;
    const binding = patcher.stored;
    this.holding = false;
    if (binding === undefined) return;
    const hold = facts.source === 'none' ? this.deps.gates.holdOnAll() : undefined;
    const step = nextBindingStep(binding.metadata, { ...facts, held: hold !== undefined });
    switch (step) {
      case 'removeOwner': {
        const ownerReferences = binding.metadata.ownerReferences?.filter((owner) => !isPolicyReference(owner));
        return patcher.patch(binding, { metadata: { ownerReferences } });
      }
      case 'waitForGate':
        this.holding = hold?.state === 'paused';
        return this.requeue.on(hold?.wakeOn ?? []);
      case 'confirmAndDelete':
        return this.deleteBinding(binding, compiled);
      default:
        return this.updateFinalizer(step, patcher, binding, BINDING_FINALIZER);
    }
  }

  private reconcilePolicy(facts: LifecycleFacts): void {
    const { caches, verifier, name } = this.deps;
    const { policy: patcher, binding } = this.patchers;
    const policy = caches.desiredSource.managed(patcher.stored);
    if (policy === undefined) return;
    const gone = binding.stored === undefined && binding.task.free;
    const state = gone ? 'gone' : isLive(binding.stored) ? 'live' : 'going';
    const step = nextPolicyStep(policy.metadata, { ...facts, binding: state });
    if (step !== 'removeFinalizerIfNoBinding') return this.updateFinalizer(step, patcher, policy, POLICY_FINALIZER);
    // The cache may not show a Binding that another replica has just written for this policy.
    patcher.task.run(verifier.wds.get<Binding>(BINDINGS, { name }, { metadataOnly: true }), (found) => {
      if (found && owningPolicy(found.metadata)) patcher.task.backOff();
      else this.updateFinalizer('removeFinalizer', patcher, policy, POLICY_FINALIZER);
    });
  }

  private updateFinalizer<T extends Stored>(step: FinalizerStep, patcher: Patcher<T>, stored: T, name: string): void {
    const { ownCrds } = this.deps.verifier;
    const { type } = patcher.cache.source;
    const present = stored.metadata.finalizers ?? [];
    const remove = (): void =>
      patcher.patch(stored, { metadata: { finalizers: present.filter((each) => each !== name) } });
    if (step === 'addFinalizer') patcher.patch(stored, { metadata: { finalizers: [...present, name] } });
    if (step === 'removeFinalizer') remove();
    // Nothing is removed for an object that goes with its CRD, so its finalizer would keep the CRD from ever going.
    if (step === 'removeFinalizerIfCrdLost' && ownCrds.seemsLost(type)) {
      patcher.task.run(ownCrds.read(type), (state) => state === 'lost' && remove());
    }
  }

  private deleteBinding(binding: Binding & Cached, compiled: CompiledPolicy): void {
    const { caches, wds, verifier, gates, io, name } = this.deps;
    const { task } = this.patchers.binding;
    const { uid, resourceVersion } = binding.metadata;
    const confirmAndDelete = async (): Promise<string | undefined | true> => {
      const { result, error } = await verifier.confirm((facts) => isLatest(compiled, facts));
      // The reads may have brought a hold that the watch had not shown yet.
      if (!result || gates.holdOnAll()) return error;
      await writeThrough(caches.bindings, { name }, binding, wds.delete(BINDINGS, { name }, { uid, resourceVersion }));
      return true;
    };
    task.run(confirmAndDelete(), (outcome) => {
      if (outcome === true) io.note('Deleted the Binding, as its policy is confirmed to be gone or going');
      else task.backOff(outcome);
    });
  }
}
