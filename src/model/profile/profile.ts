import type { GroupResource } from '../../api/identity.js';
import type { Expression } from '../cel/expression.js';
import type { Selectors } from '../policy/selector.js';
import type { Path } from '../transform-paths.js';

export interface HealthRule {
  /** Where it is written, such as `spec.health[0]`. */
  readonly path: string;
  readonly selector: Selectors;
  readonly healthy: Expression;
  readonly failed: Expression | undefined;
  readonly message: Expression | undefined;
  readonly requireObservedGeneration: boolean;
}

export interface DependencyRule {
  readonly path: string;
  readonly type: GroupResource;
  readonly names: Expression;
  readonly optional: boolean;
}

/** A compiled KindProfile. One that has errors has no rules. */
export interface Profile {
  /** The key of the type that it describes. */
  readonly name: string;
  readonly errors: readonly string[];
  readonly health: readonly HealthRule[];
  readonly dependencies: readonly DependencyRule[];
  readonly replicas: { readonly path: Path; readonly sum: readonly Path[] } | undefined;
  readonly stateless: boolean;
}

/** Why a lookup has no answer. `Checking` ends by itself within moments, so whoever has an earlier answer keeps it. */
export interface Unanswered {
  readonly reason: 'Checking' | 'ProfileUnreadable' | 'ProfileInvalid' | 'TypeUnreadable';
  /** A clause with the cause and the fix. */
  readonly message: string;
}

/** What the hub says about types. `caches.profiles` is one. */
export interface ProfileLookup {
  /** The user's KindProfile for the type, which is valid. Undefined if it is certain that there is none. */
  profileFor(type: GroupResource): Profile | Unanswered | undefined;
  /** Whether the hub's CRD of the type has a `status` field. Undefined if the hub has no such CRD. */
  declaresStatus(type: GroupResource): boolean | Unanswered | undefined;
}

export const NO_PROFILES: ProfileLookup = { profileFor: () => undefined, declaresStatus: () => undefined };

export function isUnanswered(answer: unknown): answer is Unanswered {
  return typeof answer === 'object' && answer !== null && 'reason' in answer;
}
