import { isDeepStrictEqual } from 'node:util';
import { ENVELOPES } from '../../../api/envelope.js';
import { typeKey } from '../../../api/identity.js';
import { KIND_PROFILES } from '../../../api/kind-profile.js';
import type { KubeObject } from '../../../api/object.js';
import { OVERRIDES } from '../../../api/override.js';
import { CLUSTERS, CRDS, NAMESPACES } from '../../../api/well-known.js';
import { givesSameProperties } from '../../../cache/property-cache.js';
import { followsType } from '../../../model/dependencies.js';
import { infoOf } from '../../../model/object-info.js';
import type { CompiledPolicy, Facts } from '../../../model/policy/compiled-policy.js';
import { withObjects } from '../views.js';
import { transformsAlike, type PlanCaches } from './compare.js';
import { isOfType, isPropertyMap, type HubChange } from './edits.js';

/** The policies whose deliveries the edits could change. Only their types need to be listed. */
export function namesInReach(before: PlanCaches, after: PlanCaches, edits: readonly HubChange[]): string[] {
  const types = [...before.transforms.items.values(), ...after.transforms.items.values()].map((of) => of.target);
  const transformed = types.filter((type) => !transformsAlike(before, after, type));
  return [...new Set([...before.policyIndex.names(), ...after.policyIndex.names()])].filter((name) => {
    const [was, will] = [before.policy(name), after.policy(name)];
    if (!isDeepStrictEqual(signatureOf(was), signatureOf(will))) return true;
    if (transformed.some((type) => will.matchType(type) === 'yes' || followsType(will, type))) return true;
    return edits.some((edit) => affects(edit, will, before, after));
  });
}

function signatureOf({ version, problems, types }: CompiledPolicy): unknown {
  return [version, problems, types.map(typeKey)];
}

function affects(edit: HubChange, policy: CompiledPolicy, before: PlanCaches, after: PlanCaches): boolean {
  const { ref, live, next } = edit;
  // Deleting a Namespace or a CRD deletes all its objects too.
  if (next === undefined && isOfType(ref, NAMESPACES)) return policy.types.length > 0;
  if (next === undefined && isOfType(ref, CRDS) && policy.types.some((type) => typeKey(type) === ref.name)) return true;
  if (isOfType(ref, ENVELOPES)) return mayDependOnEnvelope(policy, ref.name, [before, after]);
  const { overrides } = policy.strategies;
  if (isOfType(ref, OVERRIDES)) return overrides.includes(ref.name);
  // A rule may select by labels that the policy itself does not look at.
  const isRelabelled = overrides.length > 0 && !isDeepStrictEqual(live?.metadata.labels, next?.metadata.labels);
  if (isRelabelled && isOfType(ref, NAMESPACES)) return true;
  if (isRelabelled && isOfType(ref, CLUSTERS) && policy.matchCluster(ref.name, after) === 'yes') return true;
  if (isPropertyMap(ref) && policy.matchCluster(ref.name, after) === 'yes') return true;
  if (isOfType(ref, CLUSTERS)) {
    const verdict = policy.matchCluster(ref.name, after);
    const [was, will] = [before, after].map((caches) => caches.clusters.items.get(ref.key));
    return verdict !== policy.matchCluster(ref.name, before) || (verdict === 'yes' && !givesSameProperties(was, will));
  }
  const classOf = (namespace?: KubeObject): unknown => policy.namespaceClass?.(namespace?.metadata.labels ?? {});
  if (isOfType(ref, NAMESPACES) && classOf(live) !== classOf(next)) return true;
  if (followsType(policy, ref) || (isOfType(ref, KIND_PROFILES) && policy.dependencies)) return true;
  if (policy.matchType(ref) === 'no') return false;
  return maySelect(policy, before, edit, live) || maySelect(policy, after, edit, next);
}

/** The plain object that an Envelope outranks is `unknown` until its type is listed, so its policies are found too. */
function mayDependOnEnvelope(policy: CompiledPolicy, name: string, versions: readonly PlanCaches[]): boolean {
  const objects = versions.flatMap(({ envelopes }) => envelopes.wrapped.placementOf(name)?.object ?? []);
  return objects.some(
    (object) =>
      (isOfType(object, NAMESPACES) &&
        (policy.namespaceClass !== undefined || policy.strategies.overrides.length > 0)) ||
      followsType(policy, object) ||
      versions.some((caches) => policy.matchObject(object, caches).verdict !== 'no'),
  );
}

/** Asks about one version of the edited object, whether or not its type has been listed. */
function maySelect(
  policy: CompiledPolicy,
  facts: Facts,
  { type, ref }: HubChange,
  object: KubeObject | undefined,
): boolean {
  const fact = object ? infoOf(type, object.metadata, object.type) : 'absent';
  const edited = withObjects(facts, (other) => (other.key === ref.key ? fact : facts.object(other)));
  return policy.matchObject(ref, edited).verdict !== 'no';
}
