import { groupOf } from '../api/identity.js';
import { ApiError, hasStatus, isTooLarge } from '../kube/errors.js';
import { mayBeCustom } from '../model/catalog.js';
import { CRD_KIND, groupKind, type Named } from '../model/object-id.js';
import { STATELESS } from './decide-replacement.js';
import { invalidFields } from './next-step.js';

/** The cluster will refuse the manifest until somebody edits it on the hub, or deletes the cluster's copy. */
export class LastingRefusal extends ApiError {}

/**
 * Only size, and the server's own validation of a built-in kind, count. Rights, quotas, admission and a CRD's schema
 * may change with the next object that arrives, a Service's port or address may be freed, a stored version may be
 * migrated, and what a claim accepts depends on whether it is bound.
 */
export function isLasting(error: unknown, object: Named): error is ApiError {
  if (isTooLarge(error)) return true;
  if (isMalformed(error) && !mayBeCustom({ group: groupOf(object.apiVersion) })) return true;
  const kind = groupKind(object);
  if (!STATELESS.has(kind) && kind !== 'apps/StatefulSet' && kind !== CRD_KIND) return false;
  if (!(error instanceof ApiError) || !hasStatus(error, 422) || invalidFields(error).length === 0) return false;
  return !/admission webhook|failed to allocate|already allocated|storedVersions/.test(error.message);
}

/** The hub does not check an Envelope's manifest, so it may have an unknown field. An apply answers that with 500. */
function isMalformed(error: unknown): boolean {
  const isUndecodable = /strict decoding error|cannot unmarshal|failed to create typed patch object/;
  return error instanceof ApiError && hasStatus(error, 400, 500) && isUndecodable.test(error.message);
}
