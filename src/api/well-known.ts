import type { ResourceType } from './object.js';

function type(group: string, version: string, resource: string, kind: string, namespaced = false): ResourceType {
  return { group, version, resource, kind, namespaced };
}

/** A type whose plural is its kind and an "s". */
export function regularType(group: string, version: string, kind: string, namespaced = false): ResourceType {
  return type(group, version, `${kind.toLowerCase()}s`, kind, namespaced);
}

export const NAMESPACES = type('', 'v1', 'namespaces', 'Namespace');
export const SECRETS = type('', 'v1', 'secrets', 'Secret', true);
export const CONFIG_MAPS = type('', 'v1', 'configmaps', 'ConfigMap', true);
export const SERVICE_ACCOUNTS = type('', 'v1', 'serviceaccounts', 'ServiceAccount', true);
export const SERVICES = type('', 'v1', 'services', 'Service', true);
export const PODS = type('', 'v1', 'pods', 'Pod', true);
export const NODES = type('', 'v1', 'nodes', 'Node');
export const EVENTS = type('', 'v1', 'events', 'Event', true);
export const CRDS = type('apiextensions.k8s.io', 'v1', 'customresourcedefinitions', 'CustomResourceDefinition');
export const API_SERVICES = type('apiregistration.k8s.io', 'v1', 'apiservices', 'APIService');
export const POLICIES = type('control.kubestellar.io', 'v1alpha1', 'bindingpolicies', 'BindingPolicy');
export const BINDINGS = type('control.kubestellar.io', 'v1alpha1', 'bindings', 'Binding');
export const TRANSFORMS = type('control.kubestellar.io', 'v1alpha1', 'customtransforms', 'CustomTransform');
export const COLLECTORS = type('control.kubestellar.io', 'v1alpha1', 'statuscollectors', 'StatusCollector');
export const COMBINED = type('control.kubestellar.io', 'v1alpha1', 'combinedstatuses', 'CombinedStatus', true);
export const WORK_STATUSES = type('control.kubestellar.io', 'v1alpha1', 'workstatuses', 'WorkStatus', true);
export const CLUSTERS = type('cluster.open-cluster-management.io', 'v1', 'managedclusters', 'ManagedCluster');
export const WORKS = type('work.open-cluster-management.io', 'v1', 'manifestworks', 'ManifestWork', true);

export const SYSTEM_NAMESPACE = 'bindery-system';
export const PROPERTIES_NAMESPACE = 'customization-properties';
/** Holds the CombinedStatuses of cluster-scoped objects. */
export const REPORT_NAMESPACE = 'kubestellar-report';
/** Its UID is a hub's identity. */
export const IDENTITY_NAMESPACE = 'kube-system';
