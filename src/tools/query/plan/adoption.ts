import type { KubeObject } from '../../../api/object.js';
import type { DesiredObject } from '../../../apply/action.js';
import { cede, withoutTheirs } from '../../../apply/cede.js';
import { countOf, countPathOf, decideCount, scalerOf } from '../../../apply/counts.js';
import { parseManifest } from '../../../apply/desired.js';
import { decideUpdate } from '../../../apply/ensure.js';
import { appliedOf } from '../../../apply/stamps.js';
import { fieldSchema, type Schema } from '../../../kube/schemas.js';
import { nameOf, show } from '../../../model/object-id.js';
import { valueAt } from '../../../util/field-path.js';
import { isRecord, parseJson, type Fields } from '../../../util/json.js';
import { isBuiltIn } from './applied.js';
import type { Change, Delivery } from './change.js';
import { diffFields } from './diff.js';
import { merge } from './merge.js';

/** What a direct member would make of an object that it has already. `owner` names this hub in marks on objects. */
export function adoptionOf(
  { manifest, createOnly, ignoreFields }: Delivery,
  live: KubeObject,
  owner: string,
  schema: Schema | undefined,
): Pick<Change, 'takeover' | 'diff' | 'blocked'> {
  const content = parseJson(manifest.text) as Fields;
  const action: DesiredObject = {
    type: 'apply',
    object: nameOf(content),
    hash: manifest.hash,
    manifest: () => content,
    strategy: createOnly ? 'createOnly' : 'update',
    force: true,
    options: { ignoreFields, strict: false, recreate: false, kept: false },
  };
  const decision = decideUpdate({ action, rules: { owner, overrules: false } }, live);
  if (decision.action === 'accept') return { takeover: true, diff: [] };

  const { manifest: wanted, ignored } = parseManifest(action);
  const ceded = keepsCount(wanted, live) ? [countPathOf(wanted), ...ignored] : ignored;
  const file = cede(withoutTheirs(wanted, live, true), live, ceded);
  const result = merge({ file, last: atomicMaps(file, live, schema), live }, schema, isBuiltIn(live, schema));
  const blocked = decision.action === 'conflict' ? `${show(action.object)}: ${decision.why}.` : undefined;
  return { takeover: true, diff: diffFields(live, result), blocked };
}

/** The member's autoscalers are not read. One is taken to exist if it was the last to set the count. */
function keepsCount(manifest: Fields, live: KubeObject): boolean {
  const wanted = countOf(manifest);
  if (wanted === undefined) return false;
  const [applied, scaler] = [appliedOf(live), scalerOf(live)];
  const facts = { wanted, present: valueAt(live, countPathOf(manifest)), record: applied?.count, scaler };
  const state = { isAdopting: applied === undefined, hasChanged: false, isAutoscaled: scaler !== undefined };
  return decideCount({ ...facts, ...state }).ceded !== undefined;
}

/** The maps that an apply replaces whole, such as a Service's selector. As "last applied", they lose their other keys. */
function atomicMaps(file: unknown, live: unknown, schema: Schema | undefined): unknown {
  if (!isRecord(file) || !isRecord(live)) return undefined;
  if (schema?.['x-kubernetes-map-type'] === 'atomic') return live;
  return Object.fromEntries(
    Object.entries(file).map(([field, value]) => [field, atomicMaps(value, live[field], fieldSchema(schema, field))]),
  );
}
