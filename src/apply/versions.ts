import { apiVersionOf, typeKey } from '../api/identity.js';
import type { Catalog } from '../model/catalog.js';
import { failed, type DesiredObject, type Result } from './action.js';

/** A version in which the manifest says the same, word for word; or the rest of a sentence that says why not. */
export type VersionChoice = { readonly version: string } | { readonly obstacle: string };

/** Chooses among the versions that the cluster serves, for a manifest that is in none of them. */
export type VersionChooser = (desired: DesiredObject, served: readonly string[]) => Promise<VersionChoice>;

export function versionOf(apiVersion: string): string {
  return apiVersion.slice(apiVersion.indexOf('/') + 1);
}

/** The converted object keeps its hash, which names the manifest that it was made from. */
export async function inServedVersion(
  desired: DesiredObject,
  catalog: Catalog,
  choose: VersionChooser | undefined,
): Promise<DesiredObject | Result> {
  const { object } = desired;
  const type = catalog.findKind(object.apiVersion, object.kind);
  const served = type ? catalog.versionsOf(type) : [];
  const own = versionOf(object.apiVersion);
  if (type === undefined || served.includes(own)) return desired;
  const obstacle = 'write the manifest in one of those, or upgrade the type';
  const choice = (await choose?.(desired, served)) ?? { obstacle };
  if ('obstacle' in choice) {
    const mismatch = `it is in version ${own}, and the cluster serves ${typeKey(type)} only in ${served.join(', ')}`;
    return failed('NotServed', `${mismatch}; ${choice.obstacle}`);
  }
  const apiVersion = apiVersionOf({ group: type.group, version: choice.version });
  return { ...desired, object: { ...object, apiVersion }, manifest: () => ({ ...desired.manifest(), apiVersion }) };
}
