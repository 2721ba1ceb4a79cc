import { describe, typeKey, type GroupResource, type ObjectRef } from '../../api/identity.js';
import { EXTENSIONS_ANNOTATION } from '../../api/marks.js';
import type { ResourceType } from '../../api/object.js';
import type { Binding } from '../../api/policy.js';
import { quote, someOf } from '../../util/text.js';
import type { Catalog } from '../catalog.js';
import { contentsOf, owningPolicy, refOfEntry } from './binding-spec.js';
import { plainMatch, type CompiledPolicy, type Facts, type Match } from './compiled-policy.js';
import { originOf, versionOf } from './from-policy.js';
import { mergeModulations, statusRequestOf } from './modulation.js';
import { applyOptionsOf, BINDING_OPTIONS, keepDataOf, optionProblems, priorityOf, UNGUARDED } from './options.js';
import { isBinderysOwn, isHubsOwn } from './own-objects.js';
import { nameToken, type Route } from './route.js';
import { NO_STRATEGIES } from './strategies.js';
import type { Verdict } from './verdict.js';

/** A Binding that was written by hand or by another controller. It selects exactly what it lists. */
export function compileBinding(binding: Binding, policy: CompiledPolicy | undefined, catalog: Catalog): CompiledPolicy {
  const { metadata } = binding;
  const { entries, destinations } = contentsOf(binding.spec);
  const objects = [...entries.values()].map(refOfEntry);
  const resolvedElsewhere = owningPolicy(metadata) !== undefined;
  const outlivesPolicy = resolvedElsewhere && policy === undefined;
  const problems = optionProblems(metadata, BINDING_OPTIONS);
  const types: ResourceType[] = [];
  const typeVerdicts = new Map<string, Verdict>();
  for (const ref of objects) {
    if (typeVerdicts.has(typeKey(ref))) continue;
    const type = catalog.find(ref) ?? catalog.findWrapped(ref);
    const watched = type !== undefined && catalog.deliverable.includes(type);
    const deliverable = watched || (catalog.findWrapped(ref) !== undefined && catalog.allows(ref.group));
    typeVerdicts.set(typeKey(ref), deliverable ? 'yes' : 'broken');
    const cause = type ? 'belongs to the hub or is outside --api-groups' : 'no API serves';
    if (watched) types.push(type);
    if (deliverable) continue;
    problems.push(`spec.workload lists resource ${quote(typeKey(ref))}, which ${cause}; fix or remove it.`);
  }
  const own = objects.filter(isBinderysOwn).map(describe);
  if (own.length > 0) {
    problems.push(`spec.workload lists ${someOf(own)}, but Bindery's own objects never travel; remove them.`);
  }

  const matchType = (type: GroupResource): Verdict => typeVerdicts.get(typeKey(type)) ?? 'no';
  const matchObject = (ref: ObjectRef, facts: Facts): Match => {
    const entry = entries.get(ref.key);
    if (entry === undefined) return plainMatch('no');
    if (matchType(ref) !== 'yes') return plainMatch('broken');
    const object = facts.object(ref);
    if (object === 'unknown') return plainMatch('unknown');
    // It cannot be delivered, but while the Binding lists it, earlier copies stay on the members.
    if (object === 'absent' || isHubsOwn(object)) return plainMatch('broken');
    // The object has been edited since the other controller listed it. That edit may deselect it, and its new content
    // must then not reach these clusters. So wait for the Binding, unless the policy shows that it is still selected.
    const ahead = resolvedElsewhere && object.resourceVersion !== entry.resourceVersion;
    if (ahead && policy?.matchObject(ref, facts).verdict !== 'yes') return plainMatch('unknown');
    return { verdict: 'yes', modulation: mergeModulations(entry) };
  };
  return {
    ...originOf(metadata),
    source: 'binding',
    version: `${versionOf(metadata)} ${policy?.version ?? ''}`,
    keepData: policy?.keepData === false ? false : (keepDataOf(metadata) ?? policy?.keepData),
    extensions: metadata.annotations?.[EXTENSIONS_ANNOTATION] ?? policy?.extensions,
    guards: policy?.guards ?? UNGUARDED,
    // A process that only returns status must still know what the works should hold.
    strategies: { ...NO_STRATEGIES, overrides: (resolvedElsewhere && policy?.strategies.overrides) || [] },
    priority: policy?.priority ?? priorityOf(metadata),
    outlivesPolicy,
    applyOptions: outlivesPolicy ? undefined : { ...policy?.applyOptions, ...applyOptionsOf(metadata) },
    statusRequest: statusRequestOf(entries.values()),
    problems,
    types,
    routes: objects.map(routeTo),
    listed: { objects, clusters: [...destinations] },
    matchType,
    matchObject,
    matchCluster: (name) => (destinations.has(name) ? 'yes' : 'no'),
  };
}

function routeTo({ group, resource, namespace, name }: ObjectRef): Route {
  return { group, resources: [resource], namespaces: [namespace], anyOf: [[nameToken(name)]] };
}
