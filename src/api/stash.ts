import type { GroupResource } from './identity.js';

export const STASH = 'stash.appscode.com';
export const RESTORE_RESOURCES = new Map([
  ['RestoreSession', 'restoresessions'],
  ['RestoreBatch', 'restorebatches'],
]);

export const RESTORE_KINDS: readonly string[] = [...RESTORE_RESOURCES.keys()].map((kind) => `${STASH}/${kind}`);

export function isRestore({ group, resource }: GroupResource): boolean {
  return group === STASH && [...RESTORE_RESOURCES.values()].includes(resource);
}
