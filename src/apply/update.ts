import type { KubeObject } from '../api/object.js';
import { ApiError } from '../kube/errors.js';
import { collectionPath, objectPath } from '../kube/paths.js';
import type { Fields } from '../util/json.js';
import type { Attempt } from './attempt.js';
import { mergeForUpdate, type Addition } from './merge.js';
import { UPDATE_MANAGER } from './ownership.js';
import { invalidFields } from './refusal.js';

const MAX_ROUNDS = 8;
const MAX_RESTORED = 32;
// Unlike an apply, these requests would drop an unknown field and still succeed.
const QUERY = { fieldValidation: 'Strict', fieldManager: UPDATE_MANAGER };

export function createPlainly({ target, address }: Attempt, manifest: Fields): Promise<KubeObject> {
  const path = collectionPath(address.type, address.namespace);
  return target.client.request('POST', path, { body: manifest, query: QUERY });
}

/**
 * Writes the manifest over `live`, which must be whole and in the manifest's version, by a plain update. If the result
 * is invalid, as with two choices of a one-of, it finds by dry runs which additions of others clash, and drops those.
 */
export async function updatePlainly(attempt: Attempt, manifest: Fields, live: KubeObject): Promise<KubeObject> {
  const { target, address } = attempt;
  const put = (omitted: Iterable<string>, dryRun?: 'All'): Promise<KubeObject> => {
    const body = mergeForUpdate(manifest, live, new Set(omitted)).object;
    return target.client.request('PUT', objectPath(address.type, address), { body, query: { ...QUERY, dryRun } });
  };
  const first = await put([]).catch(ifInvalid);
  if (!(first instanceof ApiError)) return first;

  let omitted: string[] = [];
  for (let answer: KubeObject | ApiError = first, round = 0; answer instanceof ApiError; round += 1) {
    const { additions } = mergeForUpdate(manifest, live, new Set(omitted));
    const suspects = invalidFields(answer).flatMap((field) => nearestTo(field, additions));
    if (suspects.length === 0 || round === MAX_ROUNDS) throw first;
    omitted = [...new Set([...omitted, ...suspects])];
    answer = await put(omitted, 'All').catch(ifInvalid);
  }
  if (omitted.length > MAX_RESTORED) throw first;
  // Put back each addition that turns out not to clash.
  for (const id of omitted.length > 1 ? omitted : []) {
    const fewer = omitted.filter((other) => other !== id);
    if (fewer.length > 0 && !((await put(fewer, 'All').catch(ifInvalid)) instanceof ApiError)) omitted = fewer;
  }
  return put(omitted);
}

function ifInvalid(error: unknown): ApiError {
  if (error instanceof ApiError && invalidFields(error).length > 0) return error;
  throw error;
}

/** The additions that share the longest path with a refused field. */
export function nearestTo(field: string, additions: readonly Addition[]): string[] {
  const steps = field.split(/[.[\]]+/).filter(Boolean);
  const sharedBy = ({ location }: Addition): number => location.findIndex((step, index) => step !== steps[index]);
  const around = additions.find((addition) => sharedBy(addition) === -1);
  // A fault in an addition's own list, such as a sidecar's mount of a volume that has gone, is its owner's to mend.
  if (around) return steps.slice(around.location.length, -1).some((step) => /^\d+$/.test(step)) ? [] : [around.id];
  const most = additions.reduce((longest, addition) => Math.max(longest, sharedBy(addition)), 0);
  return additions.filter((addition) => sharedBy(addition) === most).map(({ id }) => id);
}
