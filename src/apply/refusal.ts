import type { KubeObject } from '../api/object.js';
import { ApiError } from '../kube/errors.js';
import { valueAt } from './field-path.js';
import { groupKind } from './object-id.js';
import { isOwned } from './ownership.js';

// The server has no status code of its own for these, so only its words can tell.
const NOT_MERGEABLE = [
  /failed to (create typed|create manager|convert|prune|merge|decode managed|compare)/,
  /field not declared in schema|duplicate entries for key/,
  /error decoding (YAML|patch)/,
];

/** Server-side apply could not work on the object at all, as with a list that repeats a key. A plain write may. */
export function isUnmergeable(error: unknown): boolean {
  return (
    error instanceof ApiError &&
    [400, 500].includes(error.status) &&
    NOT_MERGEABLE.some((words) => words.test(error.message))
  );
}

/** The fields that the server's validation refused. A denial by an admission policy names none. */
export function invalidFields(error: unknown): string[] {
  // A Service's ports are allocated before they are validated, and that step has only this way to refuse.
  if (error instanceof ApiError && error.status === 500 && error.message.includes('duplicate nodePort'))
    return ['spec.ports'];
  const causes = error instanceof ApiError && error.status === 422 ? (error.details?.causes ?? []) : [];
  return causes.flatMap(({ field }) => (field === undefined ? [] : [field]));
}

/** The server accepts an update that drops a Service's `clusterIP: None`, and then puts that back. */
export function silentRefusal(manifest: Record<string, unknown>, live: KubeObject): ApiError | undefined {
  const path = ['spec', 'clusterIP'];
  const wasMadeHeadless = groupKind(live) === '/Service' && valueAt(live, path) === 'None' && isOwned(live, path);
  const needsAddress = valueAt(manifest, path) === undefined && valueAt(manifest, ['spec', 'type']) !== 'ExternalName';
  const message = "The Service is headless on the cluster, and the hub's no longer is";
  return wasMadeHeadless && needsAddress ? new ApiError(message, { status: 422, reason: 'Invalid' }) : undefined;
}
