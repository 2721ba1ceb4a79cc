import type { KubeObject } from '../api/object.js';
import { ApiError, hasStatus, messageOf } from '../kube/errors.js';
import { groupKind } from '../model/object-id.js';
import { valueAt } from '../util/field-path.js';
import type { Fields } from '../util/json.js';
import { isOwned } from './ownership.js';

// The server has no status code of its own for these, so only its words can tell.
const NOT_MERGEABLE = [
  /failed to (create typed|create manager|convert|prune|merge|decode managed|compare)/,
  /field not declared in schema|duplicate entries for key/,
  /error decoding (YAML|patch)/,
];

/** Server-side apply could not work on the object at all, as with a list that repeats a key. A plain write may. */
export function isUnmergeable(error: unknown): boolean {
  return hasStatus(error, 400, 500) && NOT_MERGEABLE.some((words) => words.test(messageOf(error)));
}

/** The fields that the server's validation refused. A denial by an admission policy names none. */
export function invalidFields(error: unknown): string[] {
  // A Service's ports are allocated before they are validated, and that step has only this way to refuse.
  if (hasStatus(error, 500) && messageOf(error).includes('duplicate nodePort')) return ['spec.ports'];
  const causes = error instanceof ApiError && error.status === 422 ? (error.details?.causes ?? []) : [];
  return causes.flatMap(({ field }) => (field === undefined ? [] : [field]));
}

/**
 * A Service cannot become headless or stop being so, but the server may not say that. It accepts an update that drops
 * `clusterIP: None` and puts that back, and it drops the connection on some that add it.
 */
export function silentRefusal(manifest: Fields, live: KubeObject): ApiError | undefined {
  if (groupKind(live) !== '/Service' || valueAt(manifest, ['spec', 'type']) === 'ExternalName') return undefined;
  const path = ['spec', 'clusterIP'];
  const [wanted, present] = [valueAt(manifest, path), valueAt(live, path)];
  const gains = wanted === 'None' && present !== undefined && present !== 'None';
  const loses = wanted === undefined && present === 'None' && isOwned(live, path);
  const message = `The Service is headless on the ${gains ? 'hub' : 'cluster'} only`;
  return gains || loses ? new ApiError(message, { status: 422, reason: 'Invalid' }) : undefined;
}
