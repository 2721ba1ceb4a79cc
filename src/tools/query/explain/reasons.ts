import { describe, refTo, typeKey, type ObjectRef } from '../../../api/identity.js';
import type { ResourceType } from '../../../api/object.js';
import type { BindingPolicy } from '../../../api/policy.js';
import { SYSTEM_NAMESPACE } from '../../../api/well-known.js';
import { isNeverSelected, travelsOnlyWrapped } from '../../../model/catalog.js';
import type { ObjectInfo } from '../../../model/object-info.js';
import { Clause } from '../../../model/policy/clause.js';
import type { CompiledPolicy, Facts } from '../../../model/policy/compiled-policy.js';
import { MAX_OWNER_DEPTH } from '../../../model/policy/from-policy.js';
import { excessIn } from '../../../model/policy/limits.js';
import { isBinderysOwn, isMadeByEachCluster } from '../../../model/policy/own-objects.js';
import { compileSelectors, whyNotLabels } from '../../../model/policy/selector.js';
import type { Verdict } from '../../../model/policy/verdict.js';
import { minBy } from '../../../util/collections.js';

// A clause for another type is further off than one for this type that fails on every other test.
const OTHER_TYPE = 100;

const FROZEN = 'the policy is frozen, so it adds, updates and removes nothing';

interface Reasoning {
  readonly reasons: string[];
  /** How many tests stand between the object and the nearest clause. */
  readonly distance: number;
}

/** Why no policy at all can select the object, if that is so. */
export function whyNeverSelected(object: ObjectInfo, { catalog }: Facts): string | undefined {
  if (travelsOnlyWrapped(object) && object.envelope === undefined) {
    return `the hub's own ${typeKey(object)} are never delivered; put it in an Envelope with "bindery wrap"`;
  }
  if (isNeverSelected(object)) return `${typeKey(object)} describe the hub itself, and are never delivered`;
  if (isBinderysOwn(object)) return `${SYSTEM_NAMESPACE} holds Bindery's own objects, which are never delivered`;
  if (!catalog.allows(object.group)) return `its API group is outside --api-groups`;
  return object.terminating ? 'it is being deleted (terminating), so it counts as gone' : undefined;
}

/** Puts the compiled policy's verdict on the object into words. The verdict itself is never made here. */
export function reasonAbout(
  policy: BindingPolicy,
  compiled: CompiledPolicy,
  object: ObjectInfo,
  facts: Facts,
): Reasoning {
  const never = whyNeverSelected(object, facts);
  if (never !== undefined) return { reasons: [never], distance: 0 };
  const excess = excessIn(policy.spec);
  if (excess !== undefined) return { reasons: [excess], distance: 0 };
  if (compiled.unfrozen) {
    const otherwise = reasonAbout(policy, compiled.unfrozen, object, facts);
    const isWanted = compiled.unfrozen.matchObject(object, facts).verdict !== 'no';
    return isWanted ? { ...otherwise, reasons: [...otherwise.reasons, FROZEN] } : otherwise;
  }
  const { verdict } = compiled.matchObject(object, facts);
  const tried = (policy.spec?.downsync ?? []).map((spec, index) => {
    const path = `spec.downsync[${index}]`;
    const clause = new Clause(spec, path, facts.catalog);
    const failed = clause.whyNot(object, facts).map((test) => `${path}: ${test}`);
    return { path, clause, failed, distance: failed.length + (clause.matchType(object) === 'no' ? OTHER_TYPE : 0) };
  });
  const matching = tried.filter(({ failed }) => failed.length === 0);
  if (verdict === 'yes') return { reasons: matching.map(({ path }) => `${path} matches`), distance: 0 };
  const held = verdict === 'broken' ? ['until that is mended it is not added, and a delivered copy stays'] : [];
  const possible = tried.filter(({ clause }) => clause.matchObject(object, facts) !== 'no');
  const [first] = matching;
  if (first) {
    const clauses = tried.map(({ clause }) => clause);
    const cause = isMadeByEachCluster(object)
      ? 'each cluster makes its own; name it in objectNames to send it anyway'
      : whyLeftToOwner(object, verdict, clauses, facts);
    const undecided = possible.filter(({ clause }) => clause.names(object.name));
    const reasons = [`${first.path} matches, but ${cause}`, ...undecided.flatMap(({ failed }) => failed), ...held];
    return { reasons, distance: 0 };
  }
  const distance = minBy(tried, (each) => each.distance)?.distance;
  if (distance === undefined) return { reasons: ['spec.downsync has no clause'], distance: Infinity };
  const nearest = tried.filter((each) => each.distance === distance || possible.includes(each));
  return { reasons: [...nearest.flatMap(({ failed }) => failed), ...held], distance };
}

/** Whether the reasons are those of a policy that would select the object if it were not frozen. */
export function isHeldByFreeze({ reasons }: Pick<Reasoning, 'reasons'>): boolean {
  return reasons.includes(FROZEN);
}

/** Empty if the policy selects the cluster. */
export function whyNotCluster(policy: BindingPolicy, name: string, facts: Facts): string[] {
  const cluster = facts.cluster(name);
  if (cluster === 'absent') return [`there is no ManagedCluster ${name}`];
  if (cluster === 'unknown') return [`the labels of cluster ${name} are not known`];
  const excess = excessIn(policy.spec);
  if (excess !== undefined) return [excess];
  const selectors = compileSelectors(policy.spec?.clusterSelectors ?? [], 'spec.clusterSelectors');
  return whyNotLabels(selectors, cluster.labels).map((test) => `spec.clusterSelectors: on cluster ${name}, ${test}`);
}

function whyLeftToOwner(object: ObjectInfo, verdict: Verdict, clauses: readonly Clause[], facts: Facts): string {
  const fix = 'name it in objectNames to send it anyway';
  for (let depth = 0, child = object; depth < MAX_OWNER_DEPTH; depth += 1) {
    const ref = ownerOf(child, facts)?.ref;
    if (ref === undefined) break;
    const owner = facts.object(ref);
    if (owner === 'unknown') return `its owner ${describe(ref)} is not known`;
    if (owner === 'absent' || owner.uid !== child.controller?.uid) {
      return `its owner ${describe(ref)} is missing, so it is due to be collected; remove the reference, or ${fix}`;
    }
    if (verdict === 'no' && isSelected(owner, clauses, facts)) {
      return `its owner ${describe(ref)} is selected too, and makes it on each cluster; ${fix}`;
    }
    child = owner;
  }
  return 'it cannot be told whether its owner is selected too';
}

function isSelected(owner: ObjectInfo, clauses: readonly Clause[], facts: Facts): boolean {
  const able = isMadeByEachCluster(owner) ? clauses.filter((clause) => clause.names(owner.name)) : clauses;
  return !isBinderysOwn(owner) && able.some((clause) => clause.matchObject(owner, facts) === 'yes');
}

/** Where the controlling owner would be, if there is one and its type is served. */
export function ownerOf(object: ObjectInfo, { catalog }: Facts): { type: ResourceType; ref: ObjectRef } | undefined {
  const { controller, namespace } = object;
  const type = controller && catalog.findKind(controller.apiVersion, controller.kind);
  return type && { type, ref: refTo(type, type.namespaced ? namespace : '', controller.name) };
}
