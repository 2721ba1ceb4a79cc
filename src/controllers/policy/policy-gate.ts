import type { ActorContext } from '../../runtime/behaviour.js';
import type { Selection } from '../../stages/select/selection.js';

/** What a policy's actor lends to a gate that runs inside it. */
export interface PolicyHandle extends ActorContext {
  readonly selection: Readonly<Pick<Selection, 'policy' | 'entries' | 'destinations' | 'busy'>>;
  /** False while another write to the policy is under way. */
  canAnnotate(): boolean;
  annotate(annotations: Record<string, string | null>): void;
  /** Call when the gate's answers have changed. */
  changed(): void;
}

/** A gate that decides on all of a policy's removals together, and so needs state of its own in the policy's actor. */
export interface PolicyGate {
  /** False until it is known whether removals will be held. The policy is not reported as synced until then. */
  readonly decided: boolean;
  /** Why removals are held, and how to release them. */
  readonly reason: string | undefined;
  /** The selection, the Binding, the policy's annotations or the transport's report has changed. */
  invalidate(): void;
  reconcile(): void;
  /** Whether the Binding may drop everything that is no longer selected. */
  permits(): boolean;
}

export type PolicyGateFactory = (policy: PolicyHandle) => PolicyGate;
