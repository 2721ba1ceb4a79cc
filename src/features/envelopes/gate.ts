import { distance } from 'fastest-levenshtein';
import { describe, groupOf, refTo, type ObjectRef } from '../../api/identity.js';
import { NAMESPACES } from '../../api/well-known.js';
import type { CacheReader } from '../../cache/caches.js';
import { GRANT_ENVELOPES } from '../../cache/envelope-problems.js';
import { followsType } from '../../model/dependencies.js';
import { mayBeCustom } from '../../model/catalog.js';
import { ENVELOPE_CRD, envelopeCreatedAt, isFromEnvelope } from '../../model/envelope/source.js';
import type { DeliveryGate, Destination, Hold } from '../../model/gates.js';
import { groupKind, nameOf } from '../../model/object-id.js';
import type { Facts } from '../../model/policy/compiled-policy.js';
import { wakeKey } from '../../model/wake-keys.js';
import { entryIn } from '../../model/work/packing.js';
import type { ManifestEntry } from '../../model/work/work.js';
import { parseJson } from '../../util/json.js';

/** Announced when any Envelope changes. */
export const ANY_ENVELOPE = 'any Envelope';

type GateCaches = Facts & CacheReader<'envelopes' | 'crds' | 'knownCarriers' | 'works'>;

/** Keeps what was delivered from an Envelope where that Envelope only seems to have gone. */
export function envelopeGate(caches: GateCaches): DeliveryGate {
  const wrappedOn = (ref: ObjectRef, cluster: string): ManifestEntry | undefined =>
    caches
      .knownCarriers(ref.key, cluster)
      .map((work) => entryIn(work, ref.key))
      .find((entry) => isFromEnvelope(entry?.uid));
  const holdIfUnseen = (entry: ManifestEntry | undefined): Hold | undefined => {
    if (entry === undefined) return undefined;
    if (caches.envelopes.state === 'forbidden') return forbidden(entry.ref);
    return typeof caches.envelopes.wrappingOf(entry.ref) === 'object' ? undefined : holdIfCrdWasLost(caches, entry);
  };
  const holdIfOutranked = (object: ObjectRef, by: ObjectRef): Hold | undefined => {
    const [work] = caches.works.wrappedCarriers(by.key);
    const hold = holdIfUnseen(work && entryIn(work, by.key));
    if (hold === undefined) return undefined;
    const message = hold.message && `${describe(object)} is held back: ${hold.message}`;
    return { ...hold, message, wakeOn: [...hold.wakeOn, wakeKey.object(by)] };
  };
  return {
    // While an Envelope cannot be seen, the plain object that it outranks seems to count, as do a Namespace's labels.
    holdAdd: (object, { policy }) =>
      holdIfOutranked(object, object) ??
      (policy.namespaceClass && holdIfOutranked(object, refTo(NAMESPACES, '', object.namespace))),
    holdUpdate: (object, { cluster }) => holdIfUnseen(wrappedOn(object, cluster)),
    holdRemoval: (entry, from, cause) => {
      if (cause !== 'unwanted') return undefined;
      const own = isFromEnvelope(entry.uid) ? entry : undefined;
      // A plain object may have been selected by the labels of a wrapped Namespace.
      const byNamespace = from.policy.namespaceClass !== undefined;
      if (!(own ?? byNamespace) || !restsOnObject(caches, entry.ref, from)) return undefined;
      const hold = own && (holdIfUnseen(own) ?? holdIfRetyped(caches, own, from));
      if (hold !== undefined || !byNamespace) return hold;
      const namespace = wrappedOn(refTo(NAMESPACES, '', entry.ref.namespace), from.cluster);
      return holdIfUnseen(namespace) ?? holdIfNamespaceIsMistyped(caches, entry.ref);
    },
  };
}

/** False if the policy lets the object go whatever it is: it is deleted, or no longer names the object or the cluster. */
function restsOnObject(caches: GateCaches, ref: ObjectRef, { policy, cluster }: Destination): boolean {
  if (policy.matchCluster(cluster, caches) === 'no') return false;
  // The controller that writes the Binding drops a vanished object from it, for whatever reason it has vanished.
  if (policy.source === 'binding' || followsType(policy, ref)) return true;
  const facts: Facts = { catalog: caches.catalog, object: () => 'unknown', cluster: (name) => caches.cluster(name) };
  return policy.matchObject(ref, facts).verdict !== 'no';
}

function holdIfCrdWasLost({ crds }: GateCaches, { ref, uid }: ManifestEntry): Hold | undefined {
  const crd = crds.items.get(ENVELOPE_CRD.key);
  if (!crds.synced) return { gate: 'envelope', state: 'checking', wakeOn: [wakeKey.lists] };
  if (crd && !crd.terminating && Date.parse(crd.createdAt ?? '') <= envelopeCreatedAt(uid)) return undefined;
  const fix = 'Create the Envelope again, and then delete it if the object should go.';
  return failed(`${describe(ref)} stays, since its Envelope was lost with CRD ${ENVELOPE_CRD.name}. ${fix}`);
}

/**
 * The Envelope is still there, but stands in for another key or for none. The hub does not check a manifest's type, so
 * that may be a typo. The plural and the scope of a kind can also change when its CRD comes or goes.
 */
function holdIfRetyped(caches: GateCaches, entry: ManifestEntry, { cluster }: Destination): Hold | undefined {
  const { items, wrapped } = caches.envelopes;
  const envelope = [...items.values()].find(({ sourceUid }) => sourceUid === entry.uid);
  const { object, error, isDefined } = (envelope && wrapped.placementOf(envelope.key)) ?? {};
  if (envelope === undefined || envelope.terminating || object?.key === entry.ref.key) return undefined;
  const stays = `${describe(entry.ref)} stays, since Envelope ${envelope.key}`;
  if (object === undefined || error !== undefined) return failed(`${stays} is faulty: ${error}`);
  const delivered = nameOf(parseJson(entry.manifest.text) as Record<string, unknown>);
  const isSame = groupKind(delivered) === groupKind(envelope.target) && object.name === entry.ref.name;
  const wakeOn = [ANY_ENVELOPE, wakeKey.lists, wakeKey.object(object)];
  if (!isSame) {
    const fix = 'Mend its apiVersion and kind or, if they are right, move the manifest to an Envelope of another name.';
    const isTypo = !isDefined && groupKind(delivered) !== groupKind(envelope.target);
    return isTypo ? { ...failed(`${stays} now holds a kind that nothing defines. ${fix}`), wakeOn } : undefined;
  }
  const hasMoved = object.namespace !== '' && entry.ref.namespace !== '' && object.namespace !== entry.ref.namespace;
  if (hasMoved || caches.knownCarriers(object.key, cluster).length > 0) return undefined;
  const fix = 'Set its spec.resource, or select it as that.';
  return { ...failed(`${stays} still holds it, now as ${describe(object)}. ${fix}`), wakeOn };
}

/** An Envelope that was meant to hold the object's Namespace no longer lends it the labels that selected the object. */
function holdIfNamespaceIsMistyped({ envelopes }: GateCaches, ref: ObjectRef): Hold | undefined {
  const envelope = [...envelopes.items.values()].find(
    ({ key, target, terminating }) =>
      target.name === ref.namespace &&
      !terminating &&
      !mayBeCustom({ group: groupOf(target.apiVersion) }) &&
      !envelopes.wrapped.placementOf(key)?.isDefined &&
      distance(target.kind.toLowerCase(), 'namespace') <= 2,
  );
  const fix = 'Mend its apiVersion and kind, or delete it.';
  return (
    envelope && failed(`${describe(ref)} stays, since Envelope ${envelope.key} may be meant for its Namespace. ${fix}`)
  );
}

function forbidden(ref: ObjectRef): Hold {
  return failed(`${describe(ref)} stays as its Envelope had it, since Bindery may not list them. ${GRANT_ENVELOPES}`);
}

function failed(message: string): Hold {
  return { gate: 'envelope', state: 'failed', message, wakeOn: [wakeKey.lists, ANY_ENVELOPE] };
}
