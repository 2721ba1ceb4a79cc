import type { GroupResource, ObjectRef } from '../../api/identity.js';
import type { Labels, Metadata, ResourceType } from '../../api/object.js';
import type { Modulation } from '../../api/policy.js';
import type { Catalog } from '../catalog.js';
import type { ObjectInfo } from '../object-info.js';
import { PLAIN } from './modulation.js';
import { guardsOf, guardsVersion, keepDataOf, optionProblems, type ApplyOptions, type Guards } from './options.js';
import type { Route } from './route.js';
import { both, type Verdict } from './verdict.js';

/** Not knowing is not absence, so the two are told apart everywhere. */
export type Fact<T> = T | 'absent' | 'unknown';

/** What selection is judged on. The caches give one such view and consistent reads another; the rules are the same. */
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

/** What one name asks to have delivered, compiled from its policy or its Binding. Immutable. */
export interface CompiledPolicy extends Origin {
  readonly name: string;
  /** `frozen` keeps what was delivered and adds nothing; `none` lets it all go. */
  readonly source: 'policy' | 'binding' | 'frozen' | 'none';
  /** Equal for claims that were compiled from the same wishes. */
  readonly version: string;
  readonly problems: readonly string[];
  /** Its `bindery.dev/keep-data`, if it has one. */
  readonly keepData: boolean | undefined;
  readonly guards: Guards;
  /** It is the Binding of a policy that has gone, so only its works still tell what that policy's options were. */
  readonly outlivesPolicy?: boolean;
  /** Undefined if its policy has gone or it delivers nothing new; its works then keep the options that they have. */
  readonly applyOptions?: ApplyOptions | undefined;
  /** Its `bindery.dev/extensions`. */
  readonly extensions?: string | undefined;
  /** What it asks of the status of any of its objects, if it asks. */
  readonly statusRequest?: Modulation | undefined;
  /** The types that must be watched to judge it. */
  readonly types: readonly ResourceType[];
  readonly routes: readonly Route[];
  /** The objects and clusters that it names outright, if it is a Binding. */
  readonly listed?: { readonly objects: readonly ObjectRef[]; readonly clusters: readonly string[] };
  matchType(type: GroupResource): Verdict;
  matchObject(ref: ObjectRef, facts: Facts): Match;
  matchCluster(name: string, facts: Facts): Verdict;
  /** Defined if it reads namespace labels: equal for labels that it treats alike. */
  readonly namespaceClass?: (labels: Labels) => string;
}

export function judged(verdict: Verdict): Match {
  return { verdict, modulation: PLAIN };
}

export function matchDelivery(policy: CompiledPolicy, ref: ObjectRef, cluster: string, facts: Facts): Verdict {
  const onCluster = policy.matchCluster(cluster, facts);
  return onCluster === 'no' ? 'no' : both(onCluster, policy.matchObject(ref, facts).verdict);
}

/**
 * A claim that selects nothing: it lets everything go, or keeps everything as it is. A policy that is going still
 * guards.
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
    keepData: keepDataOf(policy),
    types: [],
    routes: [],
    matchType: () => verdict,
    matchObject: () => judged(verdict),
    matchCluster: () => verdict,
  };
}
