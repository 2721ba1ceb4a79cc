import { apiVersionOf, typeKey } from '../api/identity.js';
import { isMarkedToKeep } from '../api/keep-marks.js';
import type { KubeObject } from '../api/object.js';
import type { ServedType } from '../kube/discovery.js';
import { isMetricsGroup, type Catalog } from '../model/catalog.js';
import { groupKind, NAMESPACE_KIND, type Named } from '../model/object-id.js';
import { infoOf } from '../model/object-info.js';
import { isMadeByEachCluster } from '../model/policy/own-objects.js';
import type { Target } from './target.js';

// Events only tell of other objects, so nobody would miss them.
const EVENTS = new Set(['events', 'events.events.k8s.io']);
// Controllers publish these in every namespace, and would publish them again.
const CA_BUNDLES = new Set(['istio-ca-root-cert', 'istio-ca-crl', 'openshift-service-ca.crt']);
// OpenShift gives every namespace these accounts and their RoleBindings.
const OPENSHIFT_DEFAULTS = new Map([
  ['serviceaccounts', ['builder', 'deployer']],
  ['rolebindings.rbac.authorization.k8s.io', ['system:deployers', 'system:image-builders', 'system:image-pullers']],
]);

/** Whether deleting the Namespace or CRD would take the object with it. */
export function holds(container: Named, object: Named, catalog: Catalog | undefined): boolean {
  const type = catalog?.findKind(object.apiVersion, object.kind);
  if (groupKind(container) !== NAMESPACE_KIND) {
    return type ? typeKey(type) === container.name : container.name.endsWith(`.${object.apiVersion.split('/')[0]}`);
  }
  return (type?.namespaced ?? true) && (object.namespace || 'default') === container.name;
}

/**
 * The objects that would be deleted with a Namespace or a CRD, less those that the cluster would make again by itself.
 * One that `isLookedAfter` always counts. Rejects unless every type could be listed.
 */
export async function contentsOf(
  target: Target,
  container: Named,
  isLookedAfter?: (object: Named) => boolean,
): Promise<Named[]> {
  const catalog = await target.rediscover();
  const isNamespace = groupKind(container) === NAMESPACE_KIND;
  const options = { namespace: isNamespace ? container.name : undefined, metadataOnly: true };
  const lists = typesWithin(container, catalog).map(async (type) => {
    const found: Named[] = [];
    for await (const item of target.client.listItems(type, options)) {
      const { namespace = '', name, deletionTimestamp } = item.metadata;
      const object = { apiVersion: apiVersionOf(type), kind: type.kind, namespace, name };
      const isMissed = !isNamespace || !isDerived(type, item, catalog) || isLookedAfter?.(object);
      if (isMissed && !deletionTimestamp) found.push(object);
    }
    return found;
  });
  return (await Promise.all(lists)).flat();
}

/** The types whose objects may be deleted with the Namespace or CRD. Throws if discovery may have missed one. */
export function typesWithin(container: Named, catalog: Catalog): ServedType[] {
  const isNamespace = groupKind(container) === NAMESPACE_KIND;
  const [failure] = [...catalog.failedGroups].filter(([group]) =>
    isNamespace ? !isMetricsGroup(group) : container.name.endsWith(`.${group}`),
  );
  if (failure) throw new Error(`Cannot tell whether it is empty: ${failure[1]}`);
  const isDeletable = ({ verbs }: ServedType): boolean => verbs.includes('list') && verbs.includes('delete');
  const types = catalog.types.filter((type) =>
    isNamespace ? type.namespaced && isDeletable(type) && !EVENTS.has(typeKey(type)) : typeKey(type) === container.name,
  );
  if (isNamespace || types.length > 0) return types;
  throw new Error('Cannot tell whether it has objects: its type is not served.');
}

/**
 * Made by the cluster, or for another object of the namespace, which then counts in its place. A token Secret is
 * neither: since Kubernetes 1.24 only people make those.
 */
export function isDerived(type: ServedType, { metadata }: KubeObject, catalog: Catalog): boolean {
  const owners = metadata.ownerReferences ?? [];
  if (isMarkedToKeep(metadata)) return false;
  return (
    isMadeByEachCluster(infoOf(type, metadata)) ||
    isLeftByControllers(type, metadata.name, catalog) ||
    metadata.labels?.['endpoints.kubernetes.io/managed-by'] === 'endpoint-controller' ||
    (owners.length > 0 && owners.every((owner) => catalog.findKind(owner.apiVersion, owner.kind)?.namespaced))
  );
}

/** A Lease outlives the Pod that held it, and says no more than who that was. */
function isLeftByControllers(type: ServedType, name: string, catalog: Catalog): boolean {
  const key = typeKey(type);
  if (key === 'leases.coordination.k8s.io') return true;
  if (key === 'configmaps') return CA_BUNDLES.has(name);
  const isDefault = OPENSHIFT_DEFAULTS.get(key)?.includes(name) ?? false;
  return isDefault && catalog.types.some(({ group }) => group === 'project.openshift.io');
}
