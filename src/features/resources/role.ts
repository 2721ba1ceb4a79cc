import { isOn, PREFIX, type ManagedResource } from './api.js';
import { ALL, DEFAULT_CLASS } from './settings.js';

const FINALIZER = `${PREFIX}gardener-resource-manager`;

/** What a controller of one class does with a ManagedResource. `waiting` is for another class to remove its finalizer. */
export type Role = 'none' | 'waiting' | 'ignoring' | 'serving' | 'clearing';

export function finalizerOf(ownClass: string): string {
  return ownClass === DEFAULT_CLASS || ownClass === ALL ? FINALIZER : `${FINALIZER}-${ownClass}`;
}

function isOwnFinalizer(ownClass: string, finalizer: string): boolean {
  return ownClass === ALL ? finalizer.startsWith(FINALIZER) : finalizer === finalizerOf(ownClass);
}

export function hasFinalizer(ownClass: string, { metadata }: ManagedResource): boolean {
  return metadata.finalizers?.some((finalizer) => isOwnFinalizer(ownClass, finalizer)) ?? false;
}

export function otherFinalizers(ownClass: string, { metadata }: ManagedResource): string[] {
  return metadata.finalizers?.filter((finalizer) => !isOwnFinalizer(ownClass, finalizer)) ?? [];
}

export function roleOf(ownClass: string, resource: ManagedResource | undefined): Role {
  if (resource === undefined) return 'none';
  const { metadata, spec } = resource;
  const responsible = ownClass === ALL || ownClass === (spec.class || DEFAULT_CLASS);
  const finalized = hasFinalizer(ownClass, resource);
  if (metadata.deletionTimestamp !== undefined) return finalized ? 'clearing' : 'none';
  if (!finalized && !responsible) return 'none';
  if (!finalized && hasFinalizer(ALL, resource)) return 'waiting';
  if (isOn(metadata, 'ignore')) return 'ignoring';
  return responsible ? 'serving' : 'clearing';
}
