import type { ObjectRef } from '../api/identity.js';
import type { PolicyStateSpec } from '../api/policy-state.js';
import type { Follows } from './dependencies.js';
import type { CompiledPolicy, Fact, Facts } from './policy/compiled-policy.js';
import type { Verdict } from './policy/verdict.js';
import type { Work } from './work/work.js';

/** What a removal is decided on, beyond one policy's own selection. The caches give it, and so do live reads. */
export interface FleetFacts extends Facts {
  policy(name: string): CompiledPolicy | 'unknown';
  /** At least every policy that selects the object, or may follow it. */
  policiesFor(ref: ObjectRef): Iterable<CompiledPolicy> | 'unknown';
  /** Whether the policy's objects go to the cluster. */
  placementOf(policy: CompiledPolicy, cluster: string): Verdict;
  readonly follows: Follows;
  /** What has been decided for a policy that names a strategy. Ask it of no other. */
  stateOf?(policy: CompiledPolicy): Fact<PolicyStateSpec>;
  /**
   * A Binding's works on the cluster, or only those that hold the object. They are `unknown` until they are listed, and
   * asking is what has a replica list those of another's policy.
   */
  worksOf(binding: string, cluster: string, objectKey?: string): readonly Work[] | 'unknown';
  /**
   * Some of the works, of any Binding, that hold the object. It proves that one does, and never that none does. With
   * `only`, a work's key, the others may be left out unread.
   */
  knownCarriers(objectKey: string, cluster: string, only?: string): readonly Work[];
}
