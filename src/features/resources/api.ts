import type { StoredCondition } from '../../api/conditions.js';
import type { KubeObject, Metadata } from '../../api/object.js';
import { regularType } from '../../api/well-known.js';
import type { DecodedManifest } from '../../kube/yaml/decode.js';

export const MANAGED_RESOURCES = regularType('resources.gardener.cloud', 'v1alpha1', 'ManagedResource', true);

export const PREFIX = 'resources.gardener.cloud/';
export const ORIGIN = `${PREFIX}origin`;
export const OPERATION = 'gardener.cloud/operation';
export const MANAGED_BY = [`${PREFIX}managed-by`, 'gardener'] as const;
export const COLLECTABLE = [`${PREFIX}garbage-collectable-reference`, 'true'] as const;

export interface Entry {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  readonly labels?: Record<string, string>;
  readonly annotations?: Record<string, string>;
}

export interface ResourceSpec {
  readonly class?: string;
  readonly secretRefs?: readonly { readonly name?: string }[];
  readonly injectLabels?: Record<string, string>;
  readonly forceOverwriteLabels?: boolean;
  readonly forceOverwriteAnnotations?: boolean;
  readonly keepObjects?: boolean;
  readonly equivalences?: readonly (readonly { readonly group: string; readonly kind: string }[])[];
  readonly deletePersistentVolumeClaims?: boolean;
}

export interface ResourceStatus {
  readonly observedGeneration?: number;
  readonly secretsDataChecksum?: string;
  readonly resources?: readonly Entry[];
  readonly conditions?: readonly StoredCondition[];
}

export interface ManagedResource {
  /** `namespace/name`. */
  readonly key: string;
  readonly resourceVersion: string;
  readonly metadata: Metadata;
  readonly spec: ResourceSpec;
  readonly status: ResourceStatus;
}

export function keyOf({ namespace, name }: { namespace?: string; name?: string }): string {
  return `${namespace}/${name}`;
}

export function resourceFrom({ metadata, spec, status }: KubeObject): ManagedResource {
  return {
    key: keyOf(metadata),
    resourceVersion: metadata.resourceVersion,
    metadata: { ...metadata, managedFields: undefined },
    spec: spec ?? {},
    status: status ?? {},
  };
}

export function secretNamesOf({ spec }: ManagedResource): string[] {
  return [...new Set(spec.secretRefs?.map(({ name = '' }) => name))];
}

type Annotated = Pick<DecodedManifest['metadata'], 'annotations'>;

/** The value of an annotation under `resources.gardener.cloud/`. */
export function option({ annotations }: Annotated, name: string): string | undefined {
  return annotations?.[PREFIX + name];
}

export function isOn(annotated: Annotated, name: string): boolean {
  return /^(?:1|t|T|true|TRUE|True)$/.test(option(annotated, name) ?? '');
}
