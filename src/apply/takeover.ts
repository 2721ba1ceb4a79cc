import { isDeepStrictEqual } from 'node:util';
import type { KubeObject, ManagedFieldsEntry } from '../api/object.js';
import { FIELD_MANAGER } from '../kube/client.js';
import type { Fields } from '../util/json.js';
import { remainder, type FieldSet } from './field-set.js';
import { allFields, isOwnEntry, ownFields } from './ownership.js';

/**
 * An apply removes a field that it no longer has only if nobody else owns it, and kubectl or Helm still own all that
 * they once wrote. These managedFields make Bindery the only owner of what it had and the manifest lacks. Undefined if
 * it is that already.
 */
export function takeOver(live: KubeObject, manifest: Fields): ManagedFieldsEntry[] | undefined {
  const entries = live.metadata.managedFields ?? [];
  const isOwnApply = (entry: ManagedFieldsEntry): boolean => isOwnEntry(entry) && entry.operation === 'Apply';
  if (entries.every((entry) => isOwnApply(entry) || entry.subresource === 'status')) return undefined;
  const own = ownFields(live);
  const all = allFields(live);
  // A count that loses its last owner falls back to 1, so it is never taken away from another.
  const wanted = { ...manifest, spec: { replicas: null, ...(manifest.spec as object | undefined) } };
  const after = entries.map((entry) =>
    isOwnApply(entry) ? entry : { ...entry, fieldsV1: remainder(entry.fieldsV1 as FieldSet, own, all, wanted) },
  );
  if (isDeepStrictEqual(after, entries)) return undefined;
  const others = after.filter((entry) => !isOwnEntry(entry) && entry.fieldsV1 !== undefined);
  return [ownEntry(live, own), ...others];
}

/**
 * The server reads each manager's fields in the version that it last wrote, and gives up if a later version has fields
 * that this one lacks. These managedFields are all in the manifest's version. Undefined if they are that already.
 */
export function inOneVersion(live: KubeObject, manifest: Fields): ManagedFieldsEntry[] | undefined {
  const apiVersion = String(manifest.apiVersion);
  const entries = live.metadata.managedFields ?? [];
  if (entries.every((entry) => entry.apiVersion === apiVersion)) return undefined;
  return entries.map((entry) => ({ ...entry, apiVersion }));
}

/** Bindery's entry, as if an apply had set these fields. */
export function ownEntry(live: KubeObject, fieldsV1: FieldSet | undefined): ManagedFieldsEntry {
  const { apiVersion = live.apiVersion, time } = live.metadata.managedFields?.find(isOwnEntry) ?? {};
  return { manager: FIELD_MANAGER, operation: 'Apply', apiVersion, time, fieldsType: 'FieldsV1', fieldsV1 };
}
