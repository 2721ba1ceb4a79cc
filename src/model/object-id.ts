import { groupOf } from '../api/identity.js';
import type { KubeObject, ObjectName } from '../api/object.js';

/** An object as a manifest or an inventory names it. */
export interface Named {
  readonly apiVersion: string;
  readonly kind: string;
  /** "" if the manifest gives none. */
  readonly namespace: string;
  readonly name: string;
}

export const NAMESPACE_KIND = '/Namespace';
export const CRD_KIND = 'apiextensions.k8s.io/CustomResourceDefinition';

export function groupKind({ apiVersion, kind }: Pick<Named, 'apiVersion' | 'kind'>): string {
  return `${groupOf(apiVersion)}/${kind}`;
}

/** The version is no part of it, and a manifest with no namespace is the same object as one in `default`. */
export function idOf(object: Named): string {
  return `${groupKind(object)}/${object.namespace || 'default'}/${object.name}`;
}

/** A manifest that was written by hand may hold anything in place of its `apiVersion` or `kind`. */
export function nameOf(manifest: Record<string, unknown>): Named {
  const { metadata } = manifest as Partial<KubeObject>;
  const apiVersion = typeof manifest.apiVersion === 'string' ? manifest.apiVersion : '';
  const kind = typeof manifest.kind === 'string' ? manifest.kind : '';
  return { apiVersion, kind, namespace: metadata?.namespace ?? '', name: metadata?.name ?? '' };
}

export function show({ kind, namespace, name }: ObjectName & { kind: string }): string {
  return `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}

/** Deleting it deletes other objects too. */
export function isContainer(object: Named): boolean {
  return groupKind(object) === NAMESPACE_KIND || groupKind(object) === CRD_KIND;
}

const inGroup = (group: string, ...kinds: string[]): string[] => kinds.map((kind) => `${group}/${kind}`);

const RANKS: readonly (readonly string[])[] = [
  [NAMESPACE_KIND, CRD_KIND],
  [
    ...inGroup('', 'ServiceAccount', 'ConfigMap', 'Secret', 'Service'),
    ...inGroup('', 'ResourceQuota', 'LimitRange', 'PersistentVolume', 'PersistentVolumeClaim'),
    ...inGroup('rbac.authorization.k8s.io', 'Role', 'ClusterRole'),
    ...['storage.k8s.io/StorageClass', 'scheduling.k8s.io/PriorityClass', 'networking.k8s.io/NetworkPolicy'],
  ],
  inGroup('rbac.authorization.k8s.io', 'RoleBinding', 'ClusterRoleBinding'),
  [],
  // These make the server call a workload, which must be there first.
  [
    ...inGroup('admissionregistration.k8s.io', 'MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration'),
    'apiregistration.k8s.io/APIService',
  ],
];
const RANK_OF = new Map(RANKS.flatMap((kinds, rank) => kinds.map((kind) => [kind, rank] as const)));
const EVERYTHING_ELSE = RANKS.findIndex((kinds) => kinds.length === 0);

export const RANK_COUNT = RANKS.length;

/** Objects are applied in rising rank, and removed in falling rank. */
export function rankOf(object: Named): number {
  return RANK_OF.get(groupKind(object)) ?? EVERYTHING_ELSE;
}
