import { groupOf } from '../../api/identity.js';
import { mayBeCustom } from '../../model/catalog.js';
import { ACT_ON_THE_HUB } from '../../model/envelope/hub-kinds.js';
import { CRD_KIND, groupKind, nameOf, type Named } from '../../model/object-id.js';
import type { Fields } from '../../util/json.js';

const inGroup = (group: string, ...kinds: string[]): string[] => kinds.map((kind) => `${group}/${kind}`);

/** Every other built-in kind that a policy can select is namespaced. */
const CLUSTER_SCOPED = new Set([
  ...ACT_ON_THE_HUB,
  CRD_KIND,
  ...inGroup('', 'Namespace', 'PersistentVolume'),
  ...inGroup('certificates.k8s.io', 'CertificateSigningRequest', 'ClusterTrustBundle'),
  ...inGroup('networking.k8s.io', 'IngressClass', 'IPAddress', 'ServiceCIDR'),
  ...inGroup('rbac.authorization.k8s.io', 'ClusterRole', 'ClusterRoleBinding'),
  ...inGroup('resource.k8s.io', 'DeviceClass', 'DeviceTaintRule', 'ResourceSlice'),
  ...inGroup('storage.k8s.io', 'CSIDriver', 'StorageClass', 'VolumeAttachment', 'VolumeAttributesClass'),
  'node.k8s.io/RuntimeClass',
  'scheduling.k8s.io/PriorityClass',
]);

/** What a CRD in the input says of its kind. */
export interface Definition {
  readonly groupKind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  readonly hasConversionWebhook: boolean;
}

interface CrdSpec {
  group?: unknown;
  scope?: unknown;
  names?: { kind?: unknown; plural?: unknown };
  conversion?: { strategy?: unknown };
}

/** Undefined unless the manifest is a CRD that names its kind. */
export function definitionIn(manifest: Fields): Definition | undefined {
  if (groupKind(nameOf(manifest)) !== CRD_KIND) return undefined;
  const { group, scope, names, conversion } = (manifest.spec ?? {}) as CrdSpec;
  if (typeof group !== 'string' || typeof names?.kind !== 'string' || typeof names.plural !== 'string') {
    return undefined;
  }
  return {
    groupKind: `${group}/${names.kind}`,
    plural: names.plural,
    namespaced: scope === 'Namespaced',
    hasConversionWebhook: conversion?.strategy === 'Webhook',
  };
}

export function actsOnTheHub(object: Named): boolean {
  return ACT_ON_THE_HUB.has(groupKind(object));
}

export function scopeOf(object: Named, definition: Definition | undefined): 'cluster' | 'namespace' | 'unknown' {
  if (definition) return definition.namespaced ? 'namespace' : 'cluster';
  if (CLUSTER_SCOPED.has(groupKind(object))) return 'cluster';
  return mayBeCustom({ group: groupOf(object.apiVersion) }) ? 'unknown' : 'namespace';
}

/** Whether one word of `--kinds` names the type. As with kubectl, it is a kind or a plural, then perhaps a group. */
export function namesKind(word: string, object: Pick<Named, 'apiVersion' | 'kind'>, plural?: string): boolean {
  const [name = '', ...rest] = word.toLowerCase().split('.');
  const kind = object.kind.toLowerCase();
  const regularPlural = kind.replace(/(?<=[^aeiou])y$/, 'ie').replace(/(?<=s|x|ch|sh)$/, 'e') + 's';
  if (name !== kind && name !== (plural ?? regularPlural)) return false;
  const group = groupOf(object.apiVersion) || 'core';
  const version = object.apiVersion.split('/').at(-1);
  return ['', group, `${version}.${group}`].includes(rest.join('.'));
}
