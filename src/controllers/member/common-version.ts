import { refTo, typeKey } from '../../api/identity.js';
import { CRDS } from '../../api/well-known.js';
import type { DesiredObject } from '../../apply/action.js';
import type { VersionChoice } from '../../apply/target.js';
import type { ObjectInfo } from '../../model/object-info.js';
import { isRecord } from '../../util/json.js';
import { someOf } from '../../util/text.js';
import type { MemberDependencies } from './dependencies.js';

interface Schema {
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  'x-kubernetes-preserve-unknown-fields'?: boolean;
  'x-kubernetes-embedded-resource'?: boolean;
}

export interface CrdSpec {
  conversion?: { strategy?: string };
  versions: { name: string; served: boolean; schema?: { openAPIV3Schema?: Schema } }[];
}

const KEPT_IN_A_RESOURCE = ['apiVersion', 'kind', 'metadata'];
const FIX = 'Upgrade the type on the cluster, or deliver its CRD too';

/** The key is a CRD's cached metadata, so each version of the CRD is read once for all members. */
const specs = new WeakMap<ObjectInfo, CrdSpec>();

/** Finds a version that the hub and a member both serve, and in which the manifest would read the same. */
export async function commonVersion(
  deps: MemberDependencies,
  desired: DesiredObject,
  served: readonly string[],
): Promise<VersionChoice> {
  const { caches, verifier } = deps;
  const type = caches.catalog.findKind(desired.object.apiVersion, desired.object.kind);
  if (type === undefined) return { obstacle: `the hub does not serve the type. ${FIX}` };
  const crd = caches.crds.items.get(refTo(CRDS, '', typeKey(type)).key);
  const spec = crd && (specs.get(crd) ?? (await verifier.wds.get<{ spec: CrdSpec }>(CRDS, { name: crd.name }))?.spec);
  if (crd && spec) specs.set(crd, spec);
  return chooseVersion(desired.manifest(), { hub: caches.catalog.versionsOf(type), member: served }, spec);
}

/**
 * A CRD with no conversion webhook converts by changing `apiVersion` and pruning what the other schema lacks. So if
 * nothing would be pruned, the two versions of the object are the same. For other types there is no telling.
 */
export function chooseVersion(
  manifest: Record<string, unknown>,
  served: { hub: readonly string[]; member: readonly string[] },
  crd: CrdSpec | undefined,
): VersionChoice {
  const hubVersions = served.hub.join(', ');
  const because = (why: string): VersionChoice => ({ obstacle: `the hub serves ${hubVersions}${why}. ${FIX}` });
  const common = served.member.filter((version) => served.hub.includes(version));
  if (common.length === 0) return because('');
  if (crd === undefined || (crd.conversion?.strategy ?? 'None') !== 'None') {
    return because(', but converts between them by rules that Bindery cannot check');
  }
  const losses = common.map((version) => {
    const schema = crd.versions.find(({ name }) => name === version)?.schema?.openAPIV3Schema;
    return { version, lost: prunedPaths(manifest, { ...schema, 'x-kubernetes-embedded-resource': true }, '') };
  });
  const whole = losses.find(({ lost }) => lost.length === 0);
  if (whole) return { version: whole.version };
  return because(`, but ${losses.map(({ version, lost }) => `${version} has no ${someOf(lost)}`).join(' and ')}`);
}

function prunedPaths(value: unknown, schema: Schema, path: string): string[] {
  const preserves = schema['x-kubernetes-preserve-unknown-fields'] === true;
  if (Array.isArray(value)) {
    const items = preserves ? { ...schema.items, 'x-kubernetes-preserve-unknown-fields': true } : (schema.items ?? {});
    return value.flatMap((item, index) => prunedPaths(item, items, `${path}[${index}]`));
  }
  return Object.entries(isRecord(value) ? value : {}).flatMap(([field, inner]) => {
    if (schema['x-kubernetes-embedded-resource'] && KEPT_IN_A_RESOURCE.includes(field)) return [];
    const { properties = {}, additionalProperties } = schema;
    const child = Object.hasOwn(properties, field) ? properties[field] : additionalProperties;
    const fieldPath = path === '' ? field : `${path}.${field}`;
    if (child) return prunedPaths(inner, child === true ? {} : child, fieldPath);
    return preserves ? [] : [fieldPath];
  });
}
