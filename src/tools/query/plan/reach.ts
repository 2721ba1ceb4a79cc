import { isDeepStrictEqual } from 'node:util';
import { typeKey, type GroupResource } from '../../../api/identity.js';
import type { KubeObject } from '../../../api/object.js';
import { CLUSTERS, NAMESPACES } from '../../../api/well-known.js';
import type { CacheReader } from '../../../cache/caches.js';
import { givesSameProperties } from '../../../cache/property-cache.js';
import { sameRemovals } from '../../../cache/transform-cache.js';
import { infoOf } from '../../../model/object-info.js';
import type { CompiledPolicy, Facts } from '../../../model/policy/compiled-policy.js';
import type { SelectionView } from '../../../stages/select/selection.js';
import { withObjects, type DeliveryCaches } from '../views.js';
import { isOfType, isPropertyMap, type Edit } from './edits.js';

export type PlanCaches = DeliveryCaches & SelectionView & CacheReader<'policyIndex' | 'policiesFor' | 'destinationsOf'>;

/** The policies whose deliveries the edits could change. Only their types need to be listed. */
export function namesInReach(before: PlanCaches, after: PlanCaches, edits: readonly Edit[]): string[] {
  const types = [...before.transforms.items.values(), ...after.transforms.items.values()].map((of) => of.target);
  const transformed = types.filter((type) => !transformsAlike(before, after, type));
  return [...new Set([...before.policyIndex.names(), ...after.policyIndex.names()])].filter((name) => {
    const [was, will] = [before.policy(name), after.policy(name)];
    if (!isDeepStrictEqual(signatureOf(was), signatureOf(will))) return true;
    if (transformed.some((type) => will.matchType(type) === 'yes')) return true;
    return edits.some((edit) => affects(edit, will, before, after));
  });
}

export function transformsAlike(before: PlanCaches, after: PlanCaches, type: GroupResource): boolean {
  return sameRemovals(before.transforms.removalsFor(type), after.transforms.removalsFor(type));
}

function signatureOf({ version, problems, types }: CompiledPolicy): unknown {
  return [version, problems, types.map(typeKey)];
}

function affects(edit: Edit, policy: CompiledPolicy, before: PlanCaches, after: PlanCaches): boolean {
  const { ref, live, next } = edit;
  if (isPropertyMap(ref) && policy.matchCluster(ref.name, after) === 'yes') return true;
  if (isOfType(ref, CLUSTERS)) {
    const verdict = policy.matchCluster(ref.name, after);
    const [was, will] = [before, after].map((caches) => caches.clusters.items.get(ref.key));
    return verdict !== policy.matchCluster(ref.name, before) || (verdict === 'yes' && !givesSameProperties(was, will));
  }
  if (isOfType(ref, NAMESPACES) && policy.namespaceClass) {
    if (policy.namespaceClass(live?.metadata.labels ?? {}) !== policy.namespaceClass(next.metadata.labels ?? {}))
      return true;
  }
  if (policy.matchType(ref) === 'no') return false;
  return maySelect(policy, before, edit, live) || maySelect(policy, after, edit, next);
}

/** Asks about one version of the edited object, whether or not its type has been listed. */
function maySelect(policy: CompiledPolicy, facts: Facts, { type, ref }: Edit, object: KubeObject | undefined): boolean {
  const fact = object ? infoOf(type, object.metadata, object.type) : 'absent';
  const edited = withObjects(facts, (other) => (other.key === ref.key ? fact : facts.object(other)));
  return policy.matchObject(ref, edited).verdict !== 'no';
}
