import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../api/object.js';
import { ignoring } from '../kube/errors.js';
import { collectionPath } from '../kube/paths.js';
import { recordsIn, valueAt, type Path } from '../util/field-path.js';
import { isRecord, type Fields } from '../util/json.js';
import type { Attempt } from './attempt.js';
import { cede } from './cede.js';
import { childrenOf } from './field-set.js';
import { allFields, setAt } from './ownership.js';
import { patternOf } from './yielding.js';

/**
 * Admission may change a field when an object is created, after which the field is immutable and every update that
 * has the hub's value is refused. A dry run shows what admission makes of the manifest. Where that is what the live
 * object has, the object is right, and the field is ceded.
 */
export async function asAdmitted({ target, address }: Attempt, manifest: Fields, live: KubeObject): Promise<Fields> {
  // Under its own name the server would answer only that the object exists.
  const metadata = { ...(manifest.metadata as object), name: undefined, generateName: `${address.name.slice(0, 50)}-` };
  const request = { body: { ...manifest, metadata }, query: { dryRun: 'All' } };
  const path = collectionPath(address.type, address.namespace);
  const trial = await target.client.request<KubeObject>('POST', path, request).catch(ignoring(400, 403, 422));
  return trial ? cede(manifest, live, admittedPaths(manifest, trial, live, ['spec']).map(patternOf)) : manifest;
}

/** The smallest parts that can be ceded, so that Bindery still owns the rest and can remove what the hub drops. */
function admittedPaths(manifest: Fields, trial: KubeObject, live: KubeObject, path: Path): Path[] {
  const [wanted, admitted, present] = [manifest, trial, live].map((object) => valueAt(object, path));
  if (isDeepStrictEqual(wanted, present)) return [];
  const steps = isRecord(wanted) ? Object.keys(wanted) : recordsIn(wanted).filter(({ name }) => name !== undefined);
  const isWhole = steps.length === 0 || childrenOf(path.reduce(setAt, allFields(live))).length === 0;
  if (isWhole && isDeepStrictEqual(admitted, present)) return [path];
  return steps.flatMap((step) => admittedPaths(manifest, trial, live, [...path, step]));
}
