import { BINDING_FINALIZER, POLICY_FINALIZER } from '../../api/marks.js';
import type { Metadata } from '../../api/object.js';
import type { CompiledPolicy } from '../../model/policy/compiled-policy.js';

/** What decides a name's finalizers and its Binding's deletion. The works go, then the Binding, then the policy. */
export interface LifecycleFacts {
  readonly source: CompiledPolicy['source'];
  /** The policy's objects are to stay on the clusters when it is deleted. */
  readonly orphans: boolean;
  readonly writesBindings: boolean;
  /** Bindery writes the works. If not, another transport controller does. */
  readonly delivers: boolean;
  readonly worksGone: boolean;
}

export type FinalizerStep = 'none' | 'addFinalizer' | 'removeFinalizer' | 'removeFinalizerIfCrdLost';

export function nextBindingStep(
  { deletionTimestamp, finalizers }: Metadata,
  facts: LifecycleFacts & { readonly held: boolean },
): FinalizerStep | 'removeOwner' | 'waitForGate' | 'confirmAndDelete' {
  const { source, delivers, worksGone } = facts;
  const hasFinalizer = finalizers?.includes(BINDING_FINALIZER);
  if (deletionTimestamp !== undefined) {
    // Another transport knows no hold, and would remove everything once the Binding went. So with one it must stay.
    if (!delivers || !hasFinalizer) return 'none';
    // While its policy lives, a Binding that was deleted by hand is let go at once and written again.
    const done = source === 'none' ? worksGone : source !== 'binding';
    return done ? 'removeFinalizer' : 'removeFinalizerIfCrdLost';
  }
  if (source === 'binding') return delivers && !hasFinalizer ? 'addFinalizer' : 'none';
  if (source !== 'none') return 'none';
  // Another transport removes the objects of a Binding that goes. So it stays, as if it were written by hand.
  if (facts.orphans && !delivers) return 'removeOwner';
  if (!facts.writesBindings) return 'none';
  if (facts.held) return 'waitForGate';
  return worksGone ? 'confirmAndDelete' : 'none';
}

/** `binding` is `gone` if the cache has none and no write to it is under way, and `going` until then. */
export function nextPolicyStep(
  { deletionTimestamp, finalizers }: Metadata,
  { source, delivers, worksGone, binding }: LifecycleFacts & { readonly binding: 'live' | 'going' | 'gone' },
): FinalizerStep | 'removeFinalizerIfNoBinding' {
  const hasFinalizer = finalizers?.includes(POLICY_FINALIZER);
  if (deletionTimestamp === undefined) return hasFinalizer ? 'none' : 'addFinalizer';
  if (!hasFinalizer) return 'none';
  const orphaned = source === 'binding' && binding === 'live';
  const cleared = source === 'none' && binding === 'gone' && worksGone;
  if (orphaned || cleared) return 'removeFinalizerIfNoBinding';
  return delivers ? 'removeFinalizerIfCrdLost' : 'none';
}
