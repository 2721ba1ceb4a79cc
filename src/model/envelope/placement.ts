import { refusalOf } from '../../api/envelope.js';
import { isDnsLabel, isPossibleName, refTo, typeKey } from '../../api/identity.js';
import type { ResourceType } from '../../api/object.js';
import { SYSTEM_NAMESPACE } from '../../api/well-known.js';
import { quote } from '../../util/text.js';
import { isNeverSelected, isWatchable, type Catalog } from '../catalog.js';
import { infoOf, type ObjectInfo } from '../object-info.js';
import { isBinderysOwn } from '../policy/own-objects.js';
import type { EnvelopeInfo } from './envelope-info.js';
import type { ManifestType } from './manifest-types.js';

/** Which object one Envelope stands in for, whatever other Envelopes hold. */
export interface Placement {
  readonly envelope: EnvelopeInfo;
  /** Undefined if it stands in for nothing. With an `error`, it is the object that was meant, less a faulty namespace. */
  readonly object?: ObjectInfo;
  readonly error?: string;
  readonly warnings: readonly string[];
  /** The hub or a wrapped CRD defines its kind. Otherwise the kind may be a typo. */
  readonly isDefined?: boolean;
}

/** Selection compares these by identity, so one version of an Envelope keeps one instance. */
const objects = new WeakMap<EnvelopeInfo, ObjectInfo>();

export function place(
  envelope: EnvelopeInfo,
  known: ManifestType | undefined,
  catalog: Catalog,
  onlyNamespace?: string,
): Placement {
  const { target } = envelope;
  const refused = (why: string): Placement => ({ envelope, error: `spec.manifest: ${why}.`, warnings: [] });
  const refusal = refusalOf(target);
  if (refusal !== undefined || known === undefined) return refused(refusal ?? 'its kind is not known');
  const { type, from } = known;
  const obstacle = obstacleTo(known, catalog);
  if (obstacle !== undefined) return refused(obstacle);
  if (!isPossibleName(target.name)) return refused(`nothing can be called ${quote(target.name)}; mend metadata.name`);

  const isDefined = from === 'hub' || from === 'crd';
  const namespaced = isDefined ? type.namespaced : target.namespace !== '';
  const isPlaced = !namespaced || isDnsLabel(target.namespace);
  const object = objectOf(envelope, type, namespaced && isPlaced ? target.namespace : '');
  if (!isPlaced) {
    const lack = target.namespace === '' ? 'has no namespace' : `cannot be in ${quote(target.namespace)}`;
    const fix = 'Set spec.manifest.metadata.namespace, which "kubectl -n" and "helm -n" do not reach';
    return { ...refused(`${target.kind} ${quote(target.name)} ${lack}, but its kind is namespaced. ${fix}`), object };
  }
  if (isBinderysOwn(object)) {
    return refused(`${SYSTEM_NAMESPACE} holds Bindery's own objects, which are never delivered; use another namespace`);
  }
  // A member drops the namespace of a kind that is cluster-scoped there, so the manifest's word is not enough.
  if (from !== 'hub' && object.namespace === onlyNamespace) {
    const cause = `the hub does not serve kind ${quote(type.kind)}, so it may be cluster-scoped`;
    return { ...refused(`${cause}, which --restrict-to-namespace forbids. Install its CRD on the hub`), object };
  }
  return { envelope, object, isDefined, warnings: warningsOn(envelope, known, catalog) };
}

function obstacleTo({ type, from }: ManifestType, catalog: Catalog): string | undefined {
  const other = from === 'hub' ? undefined : catalog.find(type);
  if (other) {
    return `${typeKey(type)} are of kind ${other.kind}, not ${quote(type.kind)}; mend the kind, or spec.resource`;
  }
  if (isNeverSelected(type)) return `${typeKey(type)} belong to the hub and are never delivered; delete the Envelope`;
  if (from === 'hub' && !isWatchable(type)) return `${typeKey(type)} cannot be stored or watched; delete the Envelope`;
  return undefined;
}

function warningsOn({ resource }: EnvelopeInfo, { type, from }: ManifestType, catalog: Catalog): string[] {
  const warnings: string[] = [];
  if (!catalog.allows(type.group)) {
    warnings.push(`API group ${quote(type.group)} is outside --api-groups, so it is not delivered; add the group.`);
  }
  if (from === 'guess') {
    warnings.push(
      `Neither the hub nor a wrapped CRD defines kind ${quote(type.kind)}, so policies know it as ` +
        `${quote(type.resource)}. Check the kind, and give its plural in spec.resource.`,
    );
  } else if (resource !== undefined && resource !== type.resource) {
    warnings.push(`spec.resource is ignored, since the plural of ${quote(type.kind)} is ${quote(type.resource)}.`);
  }
  return warnings;
}

function objectOf(envelope: EnvelopeInfo, type: ResourceType, namespace: string): ObjectInfo {
  const { target, sourceUid: uid, resourceVersion, generation, labels, annotations, specType } = envelope;
  const { apiVersion, name } = target;
  const known = objects.get(envelope);
  if (known?.key === refTo(type, namespace, name).key) return known;
  const version = apiVersion.slice(apiVersion.indexOf('/') + 1);
  const info = infoOf({ ...type, version }, { name, namespace, uid, resourceVersion, generation, labels, annotations });
  const object = { ...info, envelope: envelope.key, ...(specType && { specType }) };
  objects.set(envelope, object);
  return object;
}
