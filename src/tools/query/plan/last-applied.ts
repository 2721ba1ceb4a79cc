import { LAST_APPLIED } from '../../../api/marks.js';
import type { KubeObject } from '../../../api/object.js';
import { childOf, extract, hasItems, itemKeys, partsOf, type FieldSet } from '../../../apply/field-set.js';
import { allFields, fieldsOf } from '../../../apply/ownership.js';
import type { DecodedManifest } from '../../../kube/yaml/decode.js';
import { without } from '../../../model/strip/fields.js';
import { isRecord, parseOrUndefined, type Fields } from '../../../util/json.js';
import { someOf } from '../../../util/text.js';

/** These apply whole files server-side. Another manager may be a controller, whose fields no file ever had. */
const DEPLOYERS = ['kubectl', 'kustomize-controller', 'helm-controller', 'helm', 'argocd-controller'];
/** The labels and annotations that those tools add to what a file says. */
const TRACKING =
  /^(?:\w+\.toolkit\.fluxcd\.io\/|meta\.helm\.sh\/|argocd\.argoproj\.io\/(?:tracking-id|instance)$|app\.kubernetes\.io\/managed-by$)/;

const ITEM = '[]';
/**
 * Defaults that look applied in the managed fields, by the field that holds them. A port's protocol is part of its
 * item's key, and the others are in values that are owned whole.
 */
const OWNED_DEFAULTS = new Map([
  [ITEM, ['protocol', 'TCP']],
  ['fieldRef', ['apiVersion', 'v1']],
  ['resourceFieldRef', ['divisor', '0']],
  ['roleRef', ['apiGroup', 'rbac.authorization.k8s.io']],
]);

/** What was last applied of the object, by kubectl's annotation or by the fields that a server-side apply owns. */
export function lastApplied(live: KubeObject, file: Fields): DecodedManifest | undefined {
  const last = parseOrUndefined(live.metadata.annotations?.[LAST_APPLIED]);
  // Keys that came as stringData stay in data when a later file leaves them out.
  if (isRecord(last) && isRecord(last.metadata)) return without(last, ['stringData']) as DecodedManifest;
  const deployer = deployerOf(live);
  const owned = fieldsOf(live, ({ manager, operation }) => manager === deployer && operation === 'Apply');
  if (deployer === undefined || owned === undefined) return undefined;
  const manifest = {
    metadata: {},
    ...(withUnstored(withoutOwnedDefaults(extract(live, owned, allFields(live))), file, owned) as Fields),
  } as DecodedManifest;
  return deployer === 'kubectl' ? manifest : withoutTracking(manifest);
}

/** Names the objects that another tool has applied, with no record from which its last file could be told. */
export function warnOfOtherAppliers(
  edits: readonly { readonly live: KubeObject | undefined; readonly type: { readonly kind: string } }[],
): string[] {
  const names = edits.flatMap(({ live, type }) => {
    if (live === undefined || live.metadata.annotations?.[LAST_APPLIED] || deployerOf(live)) return [];
    const other = live.metadata.managedFields?.find(
      ({ manager = '', operation, subresource }) =>
        !subresource && (operation === 'Apply' || DEPLOYERS.includes(manager)) && manager !== 'kubectl',
    );
    return other ? [`${type.kind} ${live.metadata.name} (${other.manager})`] : [];
  });
  const warning = `A field that has left the files is not seen in objects that another tool applied: ${someOf(names)}.`;
  return names.length > 0 ? [warning] : [];
}

function deployerOf({ metadata: { managedFields = [] } }: KubeObject): string | undefined {
  return DEPLOYERS.find((name) =>
    managedFields.some(({ manager, operation }) => manager === name && operation === 'Apply'),
  );
}

function withoutTracking(manifest: DecodedManifest): DecodedManifest {
  const metadata = { ...manifest.metadata };
  for (const field of ['labels', 'annotations'] as const) {
    const entries = Object.entries(metadata[field] ?? {}).filter(([key]) => !TRACKING.test(key));
    if (entries.length > 0) metadata[field] = Object.fromEntries(entries);
    else delete metadata[field];
  }
  return { ...manifest, metadata };
}

/** A field that is owned and absent had a value that the server does not store, such as `minReadySeconds: 0`. */
function withUnstored(stored: unknown, file: unknown, owned: FieldSet | undefined): unknown {
  if (hasItems(owned) && Array.isArray(stored) && Array.isArray(file)) {
    const items = partsOf(owned, file);
    return itemKeys(owned, stored).map((key, index) => withUnstored(stored[index], items.get(key), owned?.[key]));
  }
  if (owned === undefined || !isRecord(stored) || !isRecord(file)) return stored ?? (owned && file);
  const fields = Object.keys(file).map(
    (key) => [key, withUnstored(childOf(stored, key), file[key], owned[`f:${key}`])] as const,
  );
  return { ...stored, ...Object.fromEntries(fields.filter(([, value]) => value !== undefined)) };
}

function withoutOwnedDefaults(value: unknown, place = ''): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutOwnedDefaults(item, ITEM));
  if (!isRecord(value)) return value;
  const [field, preset] = OWNED_DEFAULTS.get(place) ?? [];
  const fields = Object.entries(field && value[field] === preset ? without(value, [field]) : value);
  return Object.fromEntries(fields.map(([key, child]) => [key, withoutOwnedDefaults(child, key)]));
}
