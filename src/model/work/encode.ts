import { apiVersionOf } from '../../api/identity.js';
import { WORKS } from '../../api/well-known.js';
import type { DeleteOption, ManifestConfig, ResourceIdentifier, UpdateStrategy } from './wire.js';
import type { ManifestEntry } from './work.js';

const CREATE_ONLY = { type: 'CreateOnly' };
const SERVER_SIDE = { type: 'ServerSideApply', serverSideApply: { force: true } };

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
export function settingsFor(entries: readonly ManifestEntry[]): {
  manifestConfigs: ManifestConfig[] | null;
  deleteOption: DeleteOption | null;
} {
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

/**
 * The value of `bindery.dev/objects`, which records where each manifest came from. It is keyed by the hash of the
 * content, so a manifest that is edited by hand loses its record.
 */
export function recordsText(entries: readonly ManifestEntry[]): string {
  const records = entries
    .filter((entry) => entry.uid !== '')
    .map(({ manifest, ref, uid, resourceVersion, renderHash }) => [
      manifest.hash,
      [ref.resource, uid, resourceVersion, ...(renderHash ? [renderHash.hash, ...renderHash.reads] : [])],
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
