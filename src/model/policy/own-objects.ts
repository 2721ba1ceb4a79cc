import { typeKey, type ObjectRef } from '../../api/identity.js';
import { SYSTEM_NAMESPACE } from '../../api/well-known.js';
import { isHubGroup, travelsOnlyWrapped } from '../catalog.js';
import type { ObjectInfo } from '../object-info.js';

const OWN_CONFIG_MAPS = [
  'kube-root-ca.crt',
  'extension-apiserver-authentication',
  'kube-apiserver-legacy-service-account-token-tracking',
];

type Described = ObjectRef & Pick<ObjectInfo, 'labels' | 'serviceAccountToken'>;

const isDefaultRbac = (object: Described): boolean => object.labels['kubernetes.io/bootstrapping'] === 'rbac-defaults';

const MADE_BY_EACH_CLUSTER = new Map<string, (object: Described) => boolean>([
  ['configmaps', ({ name }) => OWN_CONFIG_MAPS.includes(name)],
  ['serviceaccounts', ({ name }) => name === 'default'],
  ['services', ({ name, namespace }) => name === 'kubernetes' && namespace === 'default'],
  ['secrets', ({ serviceAccountToken }) => serviceAccountToken],
  ['ipaddresses.networking.k8s.io', () => true],
  ['servicecidrs.networking.k8s.io', ({ name }) => name === 'kubernetes'],
  ['priorityclasses.scheduling.k8s.io', ({ name }) => name.startsWith('system-')],
  ['clusterroles.rbac.authorization.k8s.io', isDefaultRbac],
  ['clusterrolebindings.rbac.authorization.k8s.io', isDefaultRbac],
  ['roles.rbac.authorization.k8s.io', isDefaultRbac],
  ['rolebindings.rbac.authorization.k8s.io', isDefaultRbac],
  ['customresourcedefinitions.apiextensions.k8s.io', ({ name }) => isHubGroup(name.slice(name.indexOf('.') + 1))],
]);

/** Such an object is skipped unless a clause names it, since the hub's copy would be wrong on any other cluster. */
export function isMadeByEachCluster(object: Described): boolean {
  return MADE_BY_EACH_CLUSTER.get(typeKey(object))?.(object) ?? false;
}

/** An object that is never selected, although others of its type can be. */
export function isHubsOwn(object: ObjectInfo): boolean {
  return isBinderysOwn(object) || (object.envelope === undefined && travelsOnlyWrapped(object));
}

/** Bindery's namespace and its contents are never selected, since they hold the members' credentials. */
export function isBinderysOwn(object: ObjectRef): boolean {
  return (typeKey(object) === 'namespaces' ? object.name : object.namespace) === SYSTEM_NAMESPACE;
}
