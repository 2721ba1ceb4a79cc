import { ApiError } from '../kube/errors.js';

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
