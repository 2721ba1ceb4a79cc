import type { GroupResource } from '../../api/identity.js';
import type { ImageChange } from '../../api/override.js';
import type { Fields } from '../../util/json.js';
import { mayBeCustom } from '../catalog.js';
import type { ObjectInfo } from '../object-info.js';
import type { Facts } from '../policy/compiled-policy.js';
import { both, type Verdict } from '../policy/verdict.js';
import type { Operation } from './operations.js';

/** One rule of an Override, compiled. It is immutable. */
export interface Rule {
  /** The Override's name. */
  readonly override: string;
  /** In `spec.rules`. */
  readonly index: number;
  /** Equal for rules that make the same changes, wherever they apply and whichever Override holds them. */
  readonly hash: string;
  /** Everything that is wrong with it, each with its position. */
  readonly problems: readonly string[];
  /** Whether applying it needs the cluster's properties. */
  readonly expandsTemplates: boolean;
  /** Whether `matchObject` asks for the labels of the object's Namespace. */
  readonly readsNamespaces: boolean;
  /** Undefined if they are invalid. The rule then holds back every object that it matches. */
  readonly changes: Changes | undefined;
  matchType(type: GroupResource): Verdict;
  matchObject(object: ObjectInfo, facts: Facts): Verdict;
  matchCluster(name: string, facts: Facts): Verdict;
  /** One test that the object or the cluster does not pass, with its position. Undefined if the rule matches. */
  whyNot(object: ObjectInfo, cluster: string, facts: Facts): string | undefined;
}

export interface Changes {
  readonly images: readonly ImageChange[];
  readonly merge: Fields | undefined;
  readonly jsonPatch: readonly Operation[];
}

/** Only `yes` lets the object be delivered. With no rules, it goes as it is. */
export type RuleMatch =
  | { readonly verdict: 'yes'; readonly rules: readonly Rule[] }
  | { readonly verdict: 'unknown' }
  | { readonly verdict: 'broken'; readonly rule: Rule };

/** Which of these rules apply to an object on a cluster, in their order. */
export function matchRules(rules: readonly Rule[], object: ObjectInfo, cluster: string, facts: Facts): RuleMatch {
  const matched: Rule[] = [];
  let unknown = false;
  for (const rule of rules) {
    const onCluster = rule.matchCluster(cluster, facts);
    const verdict = onCluster === 'no' ? 'no' : both(onCluster, rule.matchObject(object, facts));
    if (verdict === 'broken' || (verdict === 'yes' && rule.changes === undefined)) return { verdict: 'broken', rule };
    if (verdict === 'yes') matched.push(rule);
    unknown ||= verdict === 'unknown';
  }
  return unknown ? { verdict: 'unknown' } : { verdict: 'yes', rules: matched };
}

/** Whether `applyRules` needs the type's schema, for its merge keys. */
export function needsSchema(rules: readonly Rule[], type: Pick<GroupResource, 'group'>): boolean {
  return !mayBeCustom(type) && rules.some((rule) => rule.changes?.merge !== undefined);
}
