import { apiVersionOf, typeKey, type ObjectRef } from '../../api/identity.js';
import { WORKS } from '../../api/well-known.js';
import { recordsIn, valueAt } from '../../util/field-path.js';
import { parseJson } from '../../util/json.js';
import { storedHashOf, type Manifest } from './manifest.js';
import { renderWords } from './patch-record.js';
import type { ResourceIdentifier, UpdateStrategy, WorkSpec } from './wire.js';
import type { ManifestEntry } from './work.js';

const CREATE_ONLY = { type: 'CreateOnly' };
const SERVER_SIDE = { type: 'ServerSideApply', serverSideApply: { force: true } };

/**
 * A member fills in fields of these that must then stay: a Job's selector, a PVC's volume, a volume's PVC. By
 * default OCM's agent replaces the whole object, which the server refuses, or which unbinds the volume.
 */
const COMPLETED_BY_THE_MEMBER = ['jobs.batch', 'persistentvolumeclaims', 'persistentvolumes'];

/** A work as a request body. Manifests are spliced in as text, so they are neither parsed nor encoded again. */
export function encodeWork(metadata: object, entries: readonly ManifestEntry[]): string {
  const { manifestConfigs, deleteOption } = settingsFor(entries);
  const spec = [`"workload":{"manifests":[${entries.map((entry) => entry.manifest.text).join(',')}]}`];
  if (manifestConfigs) spec.push(`"manifestConfigs":${JSON.stringify(manifestConfigs)}`);
  if (deleteOption) spec.push(`"deleteOption":${JSON.stringify(deleteOption)}`);
  const head = JSON.stringify({ apiVersion: apiVersionOf(WORKS), kind: WORKS.kind, metadata });
  return `${head.slice(0, -1)},"spec":{${spec.join(',')}}}`;
}

/** The fields of a work's spec that say how to treat its objects. An empty one is null, as a merge patch needs it. */
export function settingsFor(entries: readonly ManifestEntry[]): Partial<Record<keyof WorkSpec, object | null>> {
  const configs = entries.flatMap((entry) => {
    const updateStrategy = updateStrategyOf(entry);
    return updateStrategy ? [{ resourceIdentifier: identifierOf(entry), updateStrategy }] : [];
  });
  const orphaningRules = entries.filter((entry) => entry.orphan).map(identifierOf);
  const deleteOption = { propagationPolicy: 'SelectivelyOrphan', selectivelyOrphans: { orphaningRules } };
  return {
    manifestConfigs: configs.length > 0 ? configs : null,
    deleteOption: orphaningRules.length > 0 ? deleteOption : null,
  };
}

/** Equal strategies are the same object, so they can be compared with `===`. */
export function updateStrategyOf({ createOnly, serverSide }: ManifestEntry): UpdateStrategy | undefined {
  return createOnly ? CREATE_ONLY : serverSide ? SERVER_SIDE : undefined;
}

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

/**
 * The value of `bindery.dev/objects`, which records where each manifest came from. It is keyed by the hash of the
 * content, so a manifest that is edited by hand loses its record.
 */
export function recordsText(entries: readonly ManifestEntry[]): string {
  const records = entries
    .filter((entry) => entry.uid !== '')
    .map(({ manifest, ref, uid, resourceVersion, renderHash }) => [
      storedHashOf(manifest),
      [ref.resource, uid, resourceVersion, ...(renderHash ? renderWords(renderHash) : [])],
    ]);
  return JSON.stringify(Object.fromEntries(records));
}

/** The value of `bindery.dev/report`: the positions, from 0, of the manifests whose status is asked for. */
export function reportedText(entries: readonly ManifestEntry[]): string | undefined {
  return entries.flatMap(({ reported }, ordinal) => (reported ? [ordinal] : [])).join(',') || undefined;
}

function identifierOf({ ref: { group, resource, namespace, name } }: ManifestEntry): ResourceIdentifier {
  return { group, resource, namespace, name };
}
