// What a member should hold, from an empty API server and the manual alone. Nothing here uses the product's code.
import type { Api, Json } from '../support/api.js';
import { fieldsOf, type Fields } from './fields.js';

const JOB_UID_LABELS = ['controller-uid', 'batch.kubernetes.io/controller-uid'];
const ALLOCATED = ['clusterIP', 'clusterIPs', 'ipFamilies', 'ipFamilyPolicy', 'healthCheckNodePort'];
const BOOKKEEPING = ['deprecated.daemonset.template.generation'];

/**
 * A stored object without what each server chooses for itself: its identity and status, a Job's selector, and those
 * addresses and ports of a Service that the `manifest` leaves open.
 */
export function portable(stored: Json, manifest: Json): Json {
  const { status: _status, metadata, ...object } = structuredClone(stored);
  const { name, labels = {}, annotations = {}, finalizers, ownerReferences, deletionTimestamp } = metadata;
  object.metadata = { name, labels, annotations, finalizers, ownerReferences, deletionTimestamp };
  for (const key of BOOKKEEPING) delete annotations[key];
  const { kind, spec } = object;
  // This is how a server writes a role that has no such field.
  if (object.rules === null) delete object.rules;
  if (kind === 'Job') {
    delete spec.selector;
    for (const key of JOB_UID_LABELS) delete spec.template.metadata?.labels?.[key];
  }
  if (kind === 'Service') {
    const isHeadless = spec.clusterIP === 'None';
    for (const field of ALLOCATED) if (manifest.spec[field] === undefined) delete spec[field];
    if (isHeadless) spec.clusterIP = 'None';
    for (const port of spec.ports ?? []) {
      const isChosen = manifest.spec.ports?.some((written: Json) => written.nodePort && written.port === port.port);
      if (!isChosen) delete port.nodePort;
    }
  }
  return object;
}

/** A server adds these to a Pod that does not tolerate them yet, and nothing can take them off again. */
export const isDefaultToleration = ({ key }: Json) => key?.startsWith('node.kubernetes.io/');

/** The fields that are compared: all that is portable, apart from Bindery's marks and default tolerations. */
export function comparable(stored: Json, manifest: Json): Fields {
  const object = portable(stored, manifest);
  for (const marks of [object.metadata.labels, object.metadata.annotations]) {
    for (const key of Object.keys(marks)) if (key.startsWith('bindery.dev/')) delete marks[key];
  }
  if (object.kind === 'Pod') {
    const own = object.spec.tolerations.filter((toleration: Json) => !isDefaultToleration(toleration));
    object.spec.tolerations = own.length > 0 ? own : undefined;
  }
  return fieldsOf(object);
}

/** What creating the hub's object on the empty server gives. */
export function createdAnew(empty: Api, collection: string, onHub: Json, manifest: Json): Promise<Json> {
  const object = portable(onHub, manifest);
  // Creating a Pod rewrites the selectors in these, and a server refuses them if they are rewritten already.
  if (object.kind === 'Pod') {
    for (const field of ['affinity', 'topologySpreadConstraints']) object.spec[field] = manifest.spec[field];
  }
  return empty.create(`${collection}?dryRun=All&fieldValidation=Strict`, object);
}
