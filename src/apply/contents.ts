import { apiVersionOf, typeKey } from '../api/identity.js';
import type { KubeObject } from '../api/object.js';
import { isMadeByEachCluster } from '../binding/own-objects.js';
import type { ServedType } from '../kube/discovery.js';
import type { Catalog } from '../store/catalog.js';
import { infoOf } from '../store/object-info.js';
import { groupKind, NAMESPACE_KIND, type Named } from './object-id.js';
import type { Target } from './target.js';

// Records of other objects, which nobody would miss.
const BY_PRODUCTS = new Set(['events', 'events.events.k8s.io']);

/** Whether deleting the Namespace or CRD would take the object with it. */
export function holds(container: Named, object: Named, catalog: Catalog | undefined): boolean {
  const type = catalog?.findKind(object.apiVersion, object.kind);
  if (groupKind(container) !== NAMESPACE_KIND) {
    return type ? typeKey(type) === container.name : container.name.endsWith(`.${object.apiVersion.split('/')[0]}`);
  }
  return (type?.namespaced ?? true) && (object.namespace || 'default') === container.name;
}

/**
 * The objects that would go with a Namespace or a CRD, and be missed. Those that the caller looks after are, whoever
 * else could make them. Rejects unless every type could be listed.
 */
export async function contentsOf(
  target: Target,
  container: Named,
  isLookedAfter?: (object: Named) => boolean,
): Promise<Named[]> {
  const catalog = await target.rediscover();
  const isNamespace = groupKind(container) === NAMESPACE_KIND;
  const [failure] = [...catalog.failedGroups].filter(([group]) => isNamespace || container.name.endsWith(`.${group}`));
  if (failure) throw new Error(`Cannot tell whether it is empty: ${failure[1]}`);
  const types = catalog.types.filter((type) =>
    isNamespace
      ? type.namespaced &&
        ['list', 'delete'].every((verb) => type.verbs.includes(verb)) &&
        !BY_PRODUCTS.has(typeKey(type))
      : typeKey(type) === container.name,
  );
  if (!isNamespace && types.length === 0)
    throw new Error('Cannot tell whether it has objects: its type is not served.');
  const options = { namespace: isNamespace ? container.name : undefined, metadataOnly: true };
  const lists = types.map(async (type) => {
    const found: Named[] = [];
    for await (const { items } of target.client.list(type, options)) {
      for (const item of items) {
        const { namespace = '', name, deletionTimestamp } = item.metadata;
        const object = { apiVersion: apiVersionOf(type), kind: type.kind, namespace, name };
        const isMissed = !isNamespace || !isDerived(type, item, catalog) || isLookedAfter?.(object);
        if (isMissed && !deletionTimestamp) found.push(object);
      }
    }
    return found;
  });
  return (await Promise.all(lists)).flat();
}

/**
 * Made by the cluster, or for another object of the namespace, which then counts in its place. A token Secret is
 * neither: since Kubernetes 1.24 only people make those.
 */
function isDerived(type: ServedType, { metadata }: KubeObject, catalog: Catalog): boolean {
  const owners = metadata.ownerReferences ?? [];
  return (
    isMadeByEachCluster(infoOf(type, metadata)) ||
    metadata.labels?.['endpoints.kubernetes.io/managed-by'] === 'endpoint-controller' ||
    (owners.length > 0 && owners.every((owner) => catalog.findKind(owner.apiVersion, owner.kind)?.namespaced))
  );
}
