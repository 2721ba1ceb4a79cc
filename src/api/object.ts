export type Labels = Readonly<Record<string, string>>;

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface ManagedFieldsEntry {
  manager?: string;
  operation?: string;
  subresource?: string;
  apiVersion?: string;
  fieldsType?: string;
  time?: string;
  fieldsV1?: Record<string, unknown>;
}

/** The metadata of an object that a server has stored. */
export interface Metadata {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: ManagedFieldsEntry[];
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  [field: string]: unknown;
}

/** Enough to build a URL. The core group is "". */
export interface ResourcePath {
  readonly group: string;
  readonly version: string;
  readonly resource: string;
}

export interface ResourceType extends ResourcePath {
  readonly kind: string;
  readonly namespaced: boolean;
}

/** An object within its type. A cluster-scoped object's namespace is "" or absent. */
export interface ObjectName {
  readonly namespace?: string;
  readonly name: string;
}
