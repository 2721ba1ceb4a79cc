import { typeKey } from '../../api/identity.js';
import { DEPENDENCIES_ANNOTATION } from '../../api/marks.js';
import type { ServedType } from '../../kube/discovery.js';
import { quote } from '../../util/text.js';
import { isNeverSelected, type Catalog } from '../catalog.js';
import type { Route } from './route.js';
import { suggestions } from './type-test.js';

const RBAC_GROUP = 'rbac.authorization.k8s.io';

/** The types that `bindery.dev/dependencies` names. Any problem must freeze the policy, or a typo would remove a type. */
export function dependencyTypes(
  names: readonly string[],
  catalog: Catalog,
): { types: ServedType[]; problems: string[] } {
  const found = names.map((name) => ({ name, type: typeNamed(name, catalog) }));
  const problems = found.flatMap(({ name, type }) =>
    typeof type === 'string'
      ? `Annotation ${DEPENDENCIES_ANNOTATION} lists ${quote(name)}, ${type} Until then nothing is delivered or removed.`
      : [],
  );
  return { types: found.flatMap(({ type }) => (typeof type === 'string' ? [] : type)), problems };
}

/** A dependency is in the namespace of an object that one of the policy's own routes leads to. */
export function routesToDependencies(types: readonly ServedType[], routes: readonly Route[]): Route[] {
  const isAnywhere = routes.some(({ namespaces }) => namespaces === undefined);
  const namespaces = isAnywhere ? undefined : [...new Set(routes.flatMap((route) => route.namespaces ?? []))];
  return types.map(({ group, resource }) => ({ group, resources: [resource], namespaces, anyOf: [] }));
}

export function groupResourceOf(name: string): { group: string; resource: string } {
  const [resource = '', ...group] = name.split('.');
  return { group: group.join('.'), resource };
}

/** The type, or why it cannot be followed and what to do. */
function typeNamed(name: string, catalog: Catalog): ServedType | string {
  const { group, resource } = groupResourceOf(name);
  if (group === RBAC_GROUP) return 'but RBAC objects are never followed. Select them in spec.downsync.';
  if (!catalog.allows(group)) return `whose API group is not watched. Add ${group || 'core'} to --api-groups.`;
  const failure = catalog.failedGroups.get(group);
  if (failure !== undefined) return `whose API group is unavailable: ${failure}.`;
  const type = catalog.known.find((each) => typeKey(each) === name);
  if (type === undefined) {
    const [meant] = suggestions(resource, catalog);
    const fix = meant ? `Did you mean ${quote(typeKey(meant))}?` : 'Write it as resource.group, or install its CRD.';
    return `which no API serves. ${fix}`;
  }
  if (!type.namespaced) return 'which is in no namespace. Select such objects in spec.downsync.';
  const travels = !isNeverSelected(type) && (catalog.deliverable.includes(type) || catalog.findWrapped(type));
  return travels ? type : 'which is never delivered. Take it out.';
}
