import { typeKey, type ObjectRef } from '../../api/identity.js';
import { recordsIn, valueAt } from '../../util/field-path.js';
import { parseJson } from '../../util/json.js';
import type { Manifest } from './manifest.js';

/**
 * A member fills in fields of these that must then stay: a Job's selector, a PVC's volume, a volume's PVC. By
 * default OCM's agent replaces the whole object, which the server refuses, or which unbinds the volume.
 */
const COMPLETED_BY_THE_MEMBER = ['jobs.batch', 'persistentvolumeclaims', 'persistentvolumes'];

/** Whether a pull member's agent must be told to use server-side apply for an object that it is to update. */
export function needsServerSideApply(ref: ObjectRef, manifest: Manifest): boolean {
  return COMPLETED_BY_THE_MEMBER.includes(typeKey(ref)) && !(ref.resource === 'jobs' && repeatsKeys(manifest));
}

/** Server-side apply could not even create a Job that names a variable or a port twice. */
function repeatsKeys(job: Manifest): boolean {
  const pod = valueAt(parseJson(job.text), ['spec', 'template', 'spec']);
  const containers = ['containers', 'initContainers'].flatMap((field) => recordsIn(valueAt(pod, [field])));
  const lists = containers.flatMap(({ env, ports }) => [
    recordsIn(env).map(({ name }) => name),
    recordsIn(ports).map(({ containerPort, protocol = 'TCP' }) => JSON.stringify([containerPort, protocol])),
  ]);
  return lists.some((keys) => new Set(keys).size < keys.length);
}
