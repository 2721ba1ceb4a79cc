// Objects of several types, and where an API server keeps them.
import { eventually, type Api, type Json } from '../../support/api.js';

export const GROUP = 'interop.example';
const POD = { containers: [{ name: 'main', image: 'example/main:1' }] };
const TEMPLATE = { metadata: { labels: { pod: 'main' } }, spec: POD };
const WORKLOAD = { spec: { selector: { matchLabels: { pod: 'main' } }, template: TEMPLATE } };
const CLAIM = { spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } } };
const RBAC = 'rbac.authorization.k8s.io';

export interface Type {
  group: string;
  version: string;
  resource: string;
  kind: string;
  namespaced: boolean;
  /** The least that the server accepts. */
  body: object;
}

function typeOf(group: string, kind: string, namespaced: boolean, body = {}, version = 'v1'): Type {
  return { group, version, resource: `${kind.toLowerCase()}s`.replace(/sss$/, 'sses'), kind, namespaced, body };
}

export const TYPES = {
  namespace: typeOf('', 'Namespace', false),
  configMap: typeOf('', 'ConfigMap', true, { data: { value: 'first' } }),
  secret: typeOf('', 'Secret', true, { stringData: { value: 'first' } }),
  account: typeOf('', 'ServiceAccount', true),
  service: typeOf('', 'Service', true, { spec: { ports: [{ port: 80 }], sessionAffinity: 'ClientIP' } }),
  claim: typeOf('', 'PersistentVolumeClaim', true, CLAIM),
  deployment: typeOf('apps', 'Deployment', true, WORKLOAD),
  replicaSet: typeOf('apps', 'ReplicaSet', true, WORKLOAD),
  job: typeOf('batch', 'Job', true, { spec: { template: { spec: { ...POD, restartPolicy: 'Never' } } } }),
  role: typeOf(RBAC, 'Role', true),
  clusterRole: typeOf(RBAC, 'ClusterRole', false),
  priorityClass: typeOf('scheduling.k8s.io', 'PriorityClass', false, { value: 1 }),
  crd: typeOf('apiextensions.k8s.io', 'CustomResourceDefinition', false),
  widget: typeOf(GROUP, 'Widget', true, { spec: { size: 1 } }),
  gadget: typeOf(GROUP, 'Gadget', false, { spec: { size: 1 } }),
  gizmo: typeOf(`${GROUP}.two`, 'Gizmo', true, {}, 'v2'),
};

export interface Item {
  type: Type;
  name: string;
  namespace?: string;
}

type Place = Pick<Type, 'group' | 'version' | 'resource'>;

export function collectionOf({ group, version, resource }: Place, namespace?: string) {
  return `${group ? `/apis/${group}` : '/api'}/${version}${namespace ? `/namespaces/${namespace}` : ''}/${resource}`;
}

export const pathOf = ({ type, namespace, name }: Item) =>
  `${collectionOf(type, namespace)}/${encodeURIComponent(name)}`;

export const itemOf = (type: Type, namespace: string, name: string): Item =>
  type.namespaced ? { type, namespace, name } : { type, name };

export function create(api: Api, { type, namespace, name }: Item, metadata: Json = {}, body = type.body) {
  const apiVersion = type.group ? `${type.group}/${type.version}` : type.version;
  return api.create(collectionOf(type, namespace), {
    apiVersion,
    kind: type.kind,
    metadata: { name, ...metadata },
    ...body,
  });
}

export const crdOf = ({ resource, group }: Type): Item => ({ type: TYPES.crd, name: `${resource}.${group}` });

/** Installs a CRD with a status and no schema, and waits until it is served. */
export async function define(api: Api, type: Omit<Type, 'body'>, metadata: Json = {}, olderVersions: string[] = []) {
  const { group, version, kind, resource, namespaced } = type;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [version, ...olderVersions].map((name) => ({
    name,
    served: true,
    storage: name === version,
    schema,
    subresources: { status: {} },
  }));
  const spec = { group, scope: namespaced ? 'Namespaced' : 'Cluster', names: { kind, plural: resource }, versions };
  await create(api, { type: TYPES.crd, name: `${resource}.${group}` }, metadata, { spec });
  await eventually(() => api.list(collectionOf(type)));
}
