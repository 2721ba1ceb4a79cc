import type { GroupResource, ObjectRef } from '../../api/identity.js';
import type { Labels, Metadata, ResourceType } from '../../api/object.js';
import type { Modulation } from '../../api/policy.js';
import type { ServedType } from '../../kube/discovery.js';
import type { Catalog } from '../catalog.js';
import type { ObjectInfo } from '../object-info.js';
import { PLAIN } from './modulation.js';
import {
  guardsOf,
  guardsVersion,
  keepDataOf,
  optionProblems,
  priorityOf,
  type ApplyOptions,
  type Guards,
} from './options.js';
import type { Route } from './route.js';
import { NO_STRATEGIES, type Strategies } from './strategies.js';
import { both, type Verdict } from './verdict.js';

/** `absent` means known not to exist, and can justify a removal. `unknown`, as from an unsynced cache, never can. */
export type Fact<T> = T | 'absent' | 'unknown';

/** What a policy is matched against: the caches or, to confirm a removal, live reads. The rules are the same. */
export interface Facts {
  readonly catalog: Catalog;
  object(ref: ObjectRef): Fact<ObjectInfo>;
  cluster(name: string): Fact<ObjectInfo>;
}

export interface Match {
  readonly verdict: Verdict;
  readonly modulation: Modulation;
}

/** Which policy or Binding, at which generation. */
export interface Origin {
  readonly uid: string;
  readonly generation: number;
}

/**
 * What should be delivered under one name, as functions that match objects and clusters. A BindingPolicy and its
 * Binding share the name, and `compile` chooses between them, so no later stage needs to know which it was. It does no
 * I/O and is immutable: an edit, or a change of the served types, compiles a new one.
 */
export interface CompiledPolicy extends Origin {
  readonly name: string;
  /** What it was compiled from. `frozen` keeps what was delivered and adds nothing; `none` selects nothing. */
  readonly source: 'policy' | 'binding' | 'frozen' | 'none';
  /** Equal for two that were compiled from the same spec and annotations. */
  readonly version: string;
  /** What the user must mend, as `status.errors` shows it. */
  readonly problems: readonly string[];
  /** Its `bindery.dev/keep-data`, if it has one. */
  readonly keepData: boolean | undefined;
  readonly guards: Guards;
  /** What its strategy annotations list. A Binding has none, and neither has a policy that is being deleted. */
  readonly strategies: Strategies;
  /** The types that may follow its objects. Undefined if there are none, or if it is frozen. */
  readonly dependencies?: readonly ServedType[] | undefined;
  /** Its `bindery.dev/priority`. */
  readonly priority: number;
  /** Set if its strategy annotations freeze it: what it would select otherwise. */
  readonly unfrozen?: CompiledPolicy;
  /** It is the Binding of a policy that has gone, so only its works still tell what that policy's options were. */
  readonly outlivesPolicy?: boolean;
  /** Undefined if its policy has gone or it delivers nothing new; its works then keep the options that they have. */
  readonly applyOptions?: ApplyOptions | undefined;
  /** Its `bindery.dev/extensions`. */
  readonly extensions?: string | undefined;
  /** All that it asks of status return, for any of its objects. Undefined if it asks for nothing. */
  readonly statusRequest?: Modulation | undefined;
  /** The types that must be watched to match it. */
  readonly types: readonly ResourceType[];
  /** Lets an index find the objects that it may select, without matching them all. */
  readonly routes: readonly Route[];
  /** The objects and clusters that it names outright, if it is a Binding. */
  readonly listed?: { readonly objects: readonly ObjectRef[]; readonly clusters: readonly string[] };
  matchType(type: GroupResource): Verdict;
  matchObject(ref: ObjectRef, facts: Facts): Match;
  matchCluster(name: string, facts: Facts): Verdict;
  /** Defined if it has clauses. `yes` if it selects no controlling owner, which would make the object on each cluster. */
  readonly matchWithoutOwner?: (object: ObjectInfo, facts: Facts) => Verdict;
  /** Defined if it has namespace selectors. Gives equal text for sets of labels that they match alike. */
  readonly namespaceClass?: (labels: Labels) => string;
}

export function plainMatch(verdict: Verdict): Match {
  return { verdict, modulation: PLAIN };
}

export function matchDelivery(policy: CompiledPolicy, ref: ObjectRef, cluster: string, facts: Facts): Verdict {
  const onCluster = policy.matchCluster(cluster, facts);
  return onCluster === 'no' ? 'no' : both(onCluster, policy.matchObject(ref, facts).verdict);
}

/**
 * A policy that selects nothing, so that what was delivered is all removed (`none`) or all kept (`frozen`). The guards
 * of a BindingPolicy that is being deleted still apply.
 */
export function idlePolicy(name: string, source: 'frozen' | 'none', policy?: Metadata): CompiledPolicy {
  const verdict = source === 'none' ? 'no' : 'broken';
  return {
    name,
    source,
    uid: policy?.uid ?? '',
    generation: policy?.generation ?? 0,
    version: source + guardsVersion(policy),
    problems: policy ? optionProblems(policy) : [],
    guards: guardsOf(policy),
    strategies: NO_STRATEGIES,
    priority: policy ? priorityOf(policy) : 0,
    keepData: keepDataOf(policy),
    types: [],
    routes: [],
    matchType: () => verdict,
    matchObject: () => plainMatch(verdict),
    matchCluster: () => verdict,
  };
}

/** Whether it keeps its works as they are: for its strategy annotations, or since it is deleted and may remove nothing. */
export function isFrozen({ unfrozen, source }: CompiledPolicy): boolean {
  return unfrozen !== undefined || source === 'frozen';
}

/** The policy with every verdict `broken`, so that it delivers nothing and removes nothing. */
export function freeze(policy: CompiledPolicy, reasons: readonly string[]): CompiledPolicy {
  return {
    ...policy,
    unfrozen: policy.unfrozen ?? policy,
    version: `${policy.version} frozen`,
    problems: [...reasons, ...policy.problems],
    applyOptions: undefined,
    dependencies: undefined,
    matchType: () => 'broken',
    matchObject: () => plainMatch('broken'),
    matchCluster: () => 'broken',
  };
}
